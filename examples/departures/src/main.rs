//! Hourly delays at New York's airports, from flights in the order that they really left.

use std::time::Duration;

use clap::Parser;
use serde::{Deserialize, Serialize};
use tidemill::{Aggregate, Env, Files, Print, SideOutput, Timestamp, Tumbling, Watermarks, Windowed};

/// Hourly delays at each airport: origin,window_start,flights,cancelled,total_delay,max_delay
#[derive(Parser)]
struct Args {
    /// A CSV file of departures, or a folder of them. If it ends in .parquet, it is Parquet
    #[arg(long, default_value = "examples/departures/data/week.csv")]
    input: String,
    /// A folder for hourly/ and late/. Without it, the hours are printed and late flights are only counted
    #[arg(long)]
    output: Option<String>,
    /// How long to wait for delayed flights
    #[arg(long, default_value_t = 60)]
    lag_minutes: u32,
    /// The most flights to read a second
    #[arg(long)]
    rate: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Departure {
    origin: String,
    scheduled: Timestamp,
    /// In minutes. A cancelled flight has none.
    delay: Option<i64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Delays {
    flights: u64,
    cancelled: u64,
    total: i64,
    max: Option<i64>,
}

impl Aggregate<Departure> for Delays {
    const ANY_ORDER: bool = true;

    fn add(&mut self, departure: &Departure) {
        self.flights += 1;
        match departure.delay {
            Some(delay) => self.total += delay,
            None => self.cancelled += 1,
        }
        self.max = self.max.max(departure.delay);
    }

    fn merge(&mut self, other: Self) {
        self.flights += other.flights;
        self.cancelled += other.cancelled;
        self.total += other.total;
        self.max = self.max.max(other.max);
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Hour {
    origin: String,
    window_start: Timestamp,
    flights: u64,
    cancelled: u64,
    total_delay: i64,
    max_delay: Option<i64>,
}

const LATE: SideOutput<Departure> = SideOutput::new("late");

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let is_parquet = args.input.trim_end_matches('/').ends_with(".parquet");
    let input = if is_parquet { Files::parquet::<Departure>(args.input) } else { Files::csv(args.input) };
    let delays = env
        .read(input.rate(args.rate))
        .id("departures")
        .event_time(|departure| departure.scheduled, Watermarks::lag(Duration::from_mins(args.lag_minutes.into())))
        .id("scheduled-time")
        .key_by(|departure| departure.origin.clone())
        .window(Tumbling::of(Duration::from_hours(1)))
        .late_to(LATE)
        .aggregate::<Delays>()
        .id("hourly-delays");

    let hours = delays.map(|Windowed { key, start, value, .. }| Hour {
        origin: key,
        window_start: start,
        flights: value.flights,
        cancelled: value.cancelled,
        total_delay: value.total,
        max_delay: value.max,
    });

    if let Some(output) = args.output {
        hours.write(Files::csv(format!("{output}/hourly"))).id("hourly");
        delays.side_output(LATE).write(Files::csv(format!("{output}/late"))).id("late");
    } else {
        hours.write(Print::csv()).id("hourly");
    }
}

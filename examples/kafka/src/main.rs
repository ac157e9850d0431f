//! Hourly delays at New York's airports, from one Kafka topic to another, exactly once. See docs/kafka.md.

use std::time::Duration;

use clap::Parser;
use serde::{Deserialize, Serialize};
use tidemill::{Aggregate, Env, Kafka, Message, Offset, Timestamp, Tumbling, Watermarks, Windowed};

/// Reads rows of CSV as in examples/departures/data, and writes each airport's hours as JSON under its code
#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "localhost:9092")]
    brokers: String,
    /// A named connection, in place of the brokers
    #[arg(long)]
    connection: Option<String>,
    /// The topic of departures
    #[arg(long, default_value = "departures")]
    input: String,
    /// The topic for the results
    #[arg(long, default_value = "hourly-delays")]
    output: String,
    /// How long to wait for delayed flights
    #[arg(long, default_value_t = 60)]
    lag_minutes: u32,
    /// Ends with the departures that the topic has now
    #[arg(long)]
    bounded: bool,
    /// The most flights to read a second
    #[arg(long)]
    rate: Option<f64>,
}

/// A message has no header, so the fields are in the order of its row.
#[derive(Clone, Serialize, Deserialize)]
struct Departure {
    scheduled: Timestamp,
    carrier: String,
    flight: u32,
    origin: String,
    dest: String,
    /// In minutes. A cancelled flight has none.
    delay: Option<i64>,
    distance: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Delays {
    flights: u64,
    cancelled: u64,
    total: i64,
}

impl Aggregate<Departure> for Delays {
    fn add(&mut self, departure: &Departure) {
        self.flights += 1;
        match departure.delay {
            Some(delay) => self.total += delay,
            None => self.cancelled += 1,
        }
    }

    fn merge(&mut self, other: Self) {
        self.flights += other.flights;
        self.cancelled += other.cancelled;
        self.total += other.total;
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Hour {
    window_start: Timestamp,
    flights: u64,
    cancelled: u64,
    total_delay: i64,
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let kafka = args.connection.map_or_else(|| Kafka::brokers(args.brokers), Kafka::connection);
    let mut departures = kafka.csv::<Departure>(args.input).group("hourly-delays").rate(args.rate);
    if args.bounded {
        departures = departures.end(Offset::Latest);
    }
    // Without a bound on its silence, one quiet partition would keep every hour open.
    let watermarks = Watermarks::lag(Duration::from_mins(args.lag_minutes.into())).idle_after(Duration::from_mins(1));

    env.read(departures)
        .id("departures")
        .event_time(|departure| departure.scheduled, watermarks)
        .id("scheduled-time")
        .key_by(|departure| departure.origin.clone())
        .window(Tumbling::of(Duration::from_hours(1)))
        .aggregate::<Delays>()
        .id("hourly-delays")
        .map(|Windowed { key, start, value, .. }| {
            let Delays { flights, cancelled, total } = value;
            Message::new(Hour { window_start: start, flights, cancelled, total_delay: total }).with_key(key)
        })
        .write(kafka.json(args.output).messages().exactly_once())
        .id("hourly");
}

//! Notices when a device falls silent, looks up where it is, and keeps a table of outages.

use std::time::Duration;

use clap::Parser;
use serde::{Deserialize, Serialize};
use tidemill::{Env, Files, KeyedContext, KeyedProcess, Postgres, Timer, Timestamp, ValueState, Watermarks};

/// Keeps the table `outages` up to date. data/schema.sql makes the tables
#[derive(Parser)]
struct Args {
    /// The database's URL
    #[arg(long)]
    database: String,
    /// A CSV file of heartbeats, in the order of their times
    #[arg(long, default_value = "examples/devices/data/heartbeats.csv")]
    input: String,
    /// A longer silence is an outage
    #[arg(long, default_value_t = 15)]
    silence_minutes: u32,
    /// The most heartbeats to read a second
    #[arg(long)]
    rate: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Heartbeat {
    at: Timestamp,
    device: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Device {
    site: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Outage {
    device: String,
    since: Timestamp,
    /// Without one, the device is still silent.
    until: Option<Timestamp>,
    /// Without one, the device is not registered.
    site: Option<String>,
}

struct Watchdog {
    silence: Duration,
    last_heard: ValueState<Timestamp>,
}

impl KeyedProcess for Watchdog {
    type Key = String;
    type In = Heartbeat;
    type Out = Outage;

    fn on_record(&mut self, Heartbeat { at, device }: Heartbeat, context: &KeyedContext<String, Outage>) {
        if let Some(since) = self.last_heard.get() {
            context.delete_timer(Timer::Event(since + self.silence));
            if at > since + self.silence {
                context.emit(Outage { device, since, until: Some(at), site: None });
            }
        }
        self.last_heard.set(at);
        context.set_timer(Timer::Event(at + self.silence));
    }

    fn on_timer(&mut self, timer: Timer, context: &KeyedContext<String, Outage>) {
        let (device, since) = (context.key().clone(), timer.time() - self.silence);
        context.emit(Outage { device, since, until: None, site: None });
    }
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let database = Postgres::url(args.database);
    let silence = Duration::from_mins(args.silence_minutes.into());
    // One reader, since the order of a device's heartbeats matters.
    env.read(Files::csv::<Heartbeat>(args.input).rate(args.rate))
        .id("heartbeats")
        .parallelism(1)
        .event_time(|heartbeat| heartbeat.at, Watermarks::lag(Duration::ZERO))
        .key_by(|heartbeat| heartbeat.device.clone())
        .process(|states| Watchdog { silence, last_heard: states.value("last-heard") })
        .id("watchdog")
        .lookup(
            database.query::<Device>("SELECT site FROM devices WHERE id = $1").cache(Duration::from_mins(5)),
            |outage| Some((outage.device.clone(),)),
            |outage, device| Outage { site: device.expect("the database answers").map(|it| it.site), ..outage },
        )
        .write(database.upsert("outages", ["device", "since"]))
        .id("outages");
}

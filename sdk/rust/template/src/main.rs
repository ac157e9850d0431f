use std::time::Duration;

use clap::Parser;
use serde::{Deserialize, Serialize};
use tidemill::{Env, Files, Print, Timestamp, Tumbling, Watermarks};

/// Counts each user's clicks by the minute
#[derive(Parser)]
struct Args {
    /// A CSV file with the columns user and at. Without it, a few sample clicks
    #[arg(long)]
    input: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Click {
    user: String,
    at: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
struct Activity {
    user: String,
    minute: Timestamp,
    clicks: u64,
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let clicks = match args.input {
        Some(path) => env.read(Files::csv::<Click>(path)).id("clicks"),
        None => env.from_iter(sample_clicks()),
    };
    clicks
        .event_time(|click| click.at, Watermarks::lag(Duration::from_secs(10)))
        .key_by(|click| click.user.clone())
        .window(Tumbling::of(Duration::from_mins(1)))
        .count()
        .id("clicks-per-minute")
        .map(|window| Activity { user: window.key, minute: window.start, clicks: window.value })
        .write(Print::json_lines())
        .id("activity");
}

fn sample_clicks() -> [Click; 4] {
    let noon: Timestamp = "2026-01-01T12:00:00Z".parse().expect("a valid timestamp");
    [("ada", 5), ("grace", 20), ("ada", 40), ("ada", 75)]
        .map(|(user, seconds)| Click { user: user.into(), at: noon + Duration::from_secs(seconds) })
}

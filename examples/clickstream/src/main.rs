//! Turns a shop's page views into visits, and keeps those in a data lake.

use std::time::Duration;

use clap::Parser;
use serde::{Deserialize, Serialize};
use tidemill::{Aggregate, Compression, Env, Files, Session, Timestamp, Watermarks, Windowed};

/// Each user's visits, as Parquet in a folder for each day and country
#[derive(Parser)]
struct Args {
    /// A JSON Lines file of clicks, or a folder of them
    #[arg(long, default_value = "examples/clickstream/data/clicks.jsonl")]
    input: String,
    /// A folder, or s3://BUCKET/PREFIX. Without it, the visits are printed
    #[arg(long)]
    output: Option<String>,
    /// The pause that ends a visit
    #[arg(long, default_value_t = 30)]
    gap_minutes: u32,
    /// The most clicks to read a second
    #[arg(long)]
    rate: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Click {
    user: String,
    country: String,
    at: Timestamp,
    page: String,
    /// What was paid on this page.
    cents: Option<u32>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Trail {
    views: Vec<View>,
    cents: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct View {
    at: Timestamp,
    page: String,
}

impl Aggregate<Click> for Trail {
    fn add(&mut self, click: &Click) {
        self.views.push(View { at: click.at, page: click.page.clone() });
        self.cents += u64::from(click.cents.unwrap_or(0));
    }

    fn merge(&mut self, other: Self) {
        self.views.extend(other.views);
        self.cents += other.cents;
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    user: String,
    country: String,
    start: Timestamp,
    seconds: i64,
    views: Vec<View>,
    /// A visit without a purchase has none.
    spent: Option<String>,
}

fn visit(Windowed { key: (user, country), start, value, .. }: Windowed<(String, String), Trail>) -> Visit {
    let Trail { mut views, cents } = value;
    views.sort();
    let seconds = views.last().map_or(0, |last| (last.at - start).0 / 1000);
    let spent = (cents > 0).then(|| format!("{}.{:02}", cents / 100, cents % 100));
    Visit { user, country, start, seconds, views, spent }
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let visits = env
        .read(Files::json_lines::<Click>(args.input).rate(args.rate))
        .id("clicks")
        .event_time(|click| click.at, Watermarks::lag(Duration::from_mins(1)))
        .id("click-time")
        .key_by(|click| (click.user.clone(), click.country.clone()))
        .window(Session::with_gap(Duration::from_mins(args.gap_minutes.into())))
        .aggregate::<Trail>()
        .id("trails")
        .map(visit);

    let Some(output) = args.output else {
        visits.print().id("visits");
        return;
    };
    let lake = Files::parquet(output)
        .compression(Compression::Zstd)
        .decimal("spent", 12, 2)
        // A visit's time is when it closed, so a day's folder is complete soon after the day is.
        .partition_by_time("date=%Y-%m-%d")
        .partition_by(["country"]);
    visits.write(lake).id("visits");
}

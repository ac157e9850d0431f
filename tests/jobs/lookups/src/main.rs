//! Jobs for the tests of lookups and of PostgreSQL. ../python and ../ts have the same.

use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};
use tidemill::{
    Env, Failure, FailureKind, Files, Http, Lookup, Millis, Postgres, Record, Request, Retry, SideOutput, Stream,
    Timestamp, Tumbling, Watermarks,
};

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// Looks up each row's text, and counts the outcomes in windows.
    Enrich,
    /// Fails if a call does.
    Strict,
    /// Puts each row's text in every part of a request.
    Echo,
    /// Writes items to a table.
    Store,
    /// Looks up each item, and compares it with its row.
    Fetch,
    /// Looks up a list of names by each row's text.
    Names,
    /// Counts the rows of two watched folders, which go idle. Those of `a` are looked up. Only in Rust.
    Idle,
}

#[derive(Parser)]
struct Args {
    #[arg(long)]
    scenario: Scenario,
    #[arg(long)]
    url: String,
    #[arg(long)]
    input: String,
    #[arg(long)]
    output: Option<String>,
    #[arg(long)]
    rate: Option<f64>,
    #[arg(long, default_value_t = 8)]
    concurrency: u32,
    #[arg(long)]
    unordered: bool,
    #[arg(long, default_value_t = 120_000)]
    timeout: i64,
    #[arg(long, default_value_t = 3)]
    attempts: u32,
    #[arg(long)]
    cache: Option<i64>,
    #[arg(long, default_value_t = 1_000)]
    entries: u32,
    /// A table's name, or a query.
    #[arg(long, default_value = "")]
    sql: String,
    #[arg(long)]
    skip: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Row {
    at: i64,
    text: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Thing {
    name: String,
    size: Size,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "i64")]
struct Size(i64);

impl TryFrom<i64> for Size {
    type Error = &'static str;

    fn try_from(size: i64) -> Result<Self, Self::Error> {
        if size < 0 { Err("a size cannot be negative") } else { Ok(Self(size)) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Item {
    id: i64,
    name: String,
    note: Option<String>,
    price: String,
    seen: Timestamp,
    ratio: f64,
    sold: bool,
    tags: Vec<String>,
    place: Place,
    #[serde(default)]
    blob: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Place {
    city: String,
    floors: Vec<i64>,
}

const LATE: SideOutput<(i64, String)> = SideOutput::new("late");

impl Args {
    fn retry(&self) -> Retry {
        Retry::attempts(self.attempts).backoff(Millis(10)).max_backoff(Millis(1_000))
    }

    fn tuned<A: Record, S>(&self, service: Lookup<A, S>) -> Lookup<A, S> {
        let mut service = service.concurrency(self.concurrency).timeout(Millis(self.timeout)).retry(self.retry());
        if let Some(ttl) = self.cache {
            service = service.cache(Millis(ttl)).max_cache_entries(self.entries);
        }
        if self.unordered { service.unordered() } else { service }
    }

    fn database(&self) -> Postgres {
        if self.url.contains(':') { Postgres::url(&self.url) } else { Postgres::connection(&self.url) }
    }

    fn write(&self, lines: Stream<String>, folder: &str) {
        match &self.output {
            Some(output) => _ = lines.write(Files::text(format!("{output}/{folder}"))).id(folder),
            None if folder == "rows" => _ = lines.print(),
            None => {}
        }
    }
}

fn outcome<A>(answer: Result<Option<A>, Failure>, show: impl FnOnce(A) -> String) -> String {
    let failure = match answer {
        Ok(answer) => return answer.map_or("nothing".into(), show),
        Err(failure) => failure,
    };
    eprintln!("{failure}");
    let kind = match failure.kind {
        FailureKind::Timeout => "timeout",
        FailureKind::Unavailable => "unavailable",
        FailureKind::Refused => "refused",
        FailureKind::BadRequest => "bad-request",
        _ => "bad-answer",
    };
    format!("{kind}:{}", failure.code.unwrap_or_default())
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let rows = || {
        let rows = env.read(Files::json_lines::<Row>(&args.input).rate(args.rate)).id("input").parallelism(1);
        rows.event_time(|row| Timestamp::from_millis(row.at), Watermarks::lag(Millis(0)))
    };
    let items = || {
        let items = env.read(Files::json_lines::<Item>(&args.input)).id("input").parallelism(1);
        items.map(|item| Item { blob: item.name.clone().into_bytes(), ..item })
    };
    let things = || args.tuned(Http::json::<Thing>(&args.url));
    let by_text = |row: &Row| (row.text != "skip").then(|| Request::get().segment(&row.text));
    let lines = match args.scenario {
        Scenario::Enrich => {
            let show = |thing: Thing| format!("{}:{}", thing.name, thing.size.0);
            let found = rows().lookup(things(), by_text, move |row, thing| (row.at, outcome(thing, show)));
            let windows = found.key_by(|it| it.1.clone()).window(Tumbling::of(Millis(100)));
            let counts = windows.late_to(LATE).count().id("windows");
            args.write(counts.map(|it| format!("{} {} {}", it.start.millis(), it.key, it.value)), "counts");
            args.write(counts.side_output(LATE).map(|(at, outcome)| format!("{at} {outcome}")), "late");
            found.map(|(at, outcome)| format!("{at} {outcome}"))
        }
        Scenario::Idle => {
            let watched = |folder: &str| {
                let rows = env.read(Files::json_lines::<Row>(format!("{}/{folder}", args.input)).watch(Millis(50)));
                let watermarks = Watermarks::lag(Millis(0)).idle_after(Millis(100));
                rows.id(folder).event_time(|row| Timestamp::from_millis(row.at), watermarks)
            };
            let rows = watched("a").lookup(things(), by_text, |row, _| row).union(&watched("b"));
            let windows = rows.key_by(|row| row.text.clone()).window(Tumbling::of(Millis(100)));
            windows.count().id("windows").map(|it| format!("{} {}", it.key, it.value))
        }
        Scenario::Strict => rows().lookup(things(), by_text, |row, thing| thing.map(|_| row.text).unwrap()),
        Scenario::Echo => rows().lookup(
            args.tuned(Http::raw(&args.url)),
            |Row { text, .. }| Some(Request::post().segment(text).query("q", text).header("x-text", text).json(text)),
            |row, response| {
                let show =
                    |it: tidemill::Response| format!("{} {} {}", it.status, it.headers["x-twice"], it.body.len());
                format!("{} {}", row.at, outcome(response, show))
            },
        ),
        Scenario::Store => {
            let table = args.database().upsert(&args.sql, ["id"]).batch_rows(100).retry(args.retry());
            let table = table.timeout(Millis(args.timeout));
            items().write(if args.skip { table.skip_bad_records() } else { table });
            return;
        }
        Scenario::Fetch => items().lookup(
            args.tuned(args.database().query::<Item>(&args.sql)),
            |it| Some((it.name.clone(), it.seen, it.tags.clone(), it.place.clone(), it.blob.clone(), it.note.clone())),
            |item, row| {
                let show = |row| if row == item { "same".into() } else { format!("{row:?}") };
                format!("{} {}", item.id, outcome(row, show))
            },
        ),
        Scenario::Names => rows().lookup(
            args.tuned(args.database().query::<Vec<String>>(&args.sql)),
            |row| Some((row.text.clone(),)),
            |row, names| format!("{} {}", row.at, outcome(names, |names| format!("[{}]", names.join(",")))),
        ),
    };
    args.write(lines, "rows");
}

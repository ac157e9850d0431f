//! Runs one conformance scenario: a small job whose every output line can be compared with Apache Flink's.

mod functions;
mod windows;

use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};
use tidemill::{Count, Env, Files, KeyedStream, Millis, Session, Sliding, Stream, Timestamp, Tumbling, Watermarks};

use functions::{AsOf, Running, Timeout};
use windows::Form;

/// Runs a conformance scenario over rows of stream,key,ts,value. Durations are milliseconds
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Args {
    /// A CSV file, or a folder of them
    #[arg(long)]
    input: String,
    /// A folder for the lines. Without it, they are printed
    #[arg(long)]
    output: Option<String>,
    /// The most rows to read a second
    #[arg(long)]
    rate: Option<f64>,
    #[arg(long)]
    scenario: Scenario,
    /// How windows hold their rows. The lines are the same
    #[arg(long, default_value = "aggregate")]
    windows: Form,
    #[arg(long, default_value_t = 0)]
    lag: i64,
    #[arg(long)]
    size: Option<i64>,
    #[arg(long)]
    size2: Option<i64>,
    #[arg(long)]
    slide: Option<i64>,
    #[arg(long, default_value_t = 0)]
    offset: i64,
    #[arg(long)]
    gap: Option<i64>,
    #[arg(long, default_value_t = 0)]
    lateness: i64,
    #[arg(long, value_parser = clap::value_parser!(i64).range(1..))]
    timeout: Option<i64>,
    #[arg(long, default_value_t = 0)]
    repeat: u64,
    #[arg(long)]
    lower: Option<i64>,
    #[arg(long)]
    upper: Option<i64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    Tumbling,
    Sliding,
    Session,
    Count,
    Running,
    Timeout,
    TwoStage,
    IntervalJoin,
    WindowJoin,
    CoProcess,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    stream: Side,
    key: String,
    ts: i64,
    value: i64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Side {
    A,
    B,
}

#[tidemill::main]
fn main(env: &Env, args: Args) -> Result<(), String> {
    let rows = env
        .read(Files::csv::<Row>(&args.input).rate(args.rate))
        .id("rows")
        .parallelism(1)
        .event_time(|row| Timestamp::from_millis(row.ts), Watermarks::lag(Millis(args.lag)))
        .id("row-time")
        .parallelism(1);
    let lines = scenario(&rows, &args)?;
    match args.output {
        Some(output) => lines.write(Files::text(output)).id("lines"),
        None => lines.print().id("lines"),
    };
    Ok(())
}

fn scenario(rows: &Stream<Row>, args: &Args) -> Result<Stream<String>, String> {
    let need = |value: Option<i64>, name| value.map(Millis).ok_or(format!("this scenario needs --{name}"));
    let size = need(args.size, "size");
    let (keyed, offset) = (by_key(rows), Millis(args.offset));
    let side = |side| by_key(&rows.filter(move |row| row.stream == side).parallelism(1));
    let in_time = |windows| windows::in_time(windows, Millis(args.lateness), args.windows);
    Ok(match args.scenario {
        Scenario::Tumbling => in_time(keyed.window(Tumbling::of(size?).offset(offset))).1,
        Scenario::Sliding => in_time(keyed.window(Sliding::of(size?, need(args.slide, "slide")?).offset(offset))).1,
        Scenario::Session => in_time(keyed.window(Session::with_gap(need(args.gap, "gap")?))).1,
        Scenario::Count => {
            let rows = |count: i64| u64::try_from(count).map_err(|_| "--size and --slide must be positive");
            let size = size?.0;
            windows::by_count(
                keyed.window(Count::of(rows(size)?).slide(rows(args.slide.unwrap_or(size))?)),
                args.windows,
            )
        }
        Scenario::TwoStage => {
            let (firings, lines) = windows::in_time(keyed.window(Tumbling::of(size?)), Millis(0), args.windows);
            lines.union(&windows::second_stage(&firings, need(args.size2, "size2")?, args.windows))
        }
        Scenario::Running => keyed.process(Running::new).id("running"),
        Scenario::Timeout => {
            let timeout = need(args.timeout, "timeout")?;
            keyed.process(|states| Timeout::new(states, timeout, args.repeat)).id("timeout")
        }
        Scenario::IntervalJoin => {
            let (lower, upper) = (need(args.lower, "lower")?, need(args.upper, "upper")?);
            join_lines(side(Side::A).interval_join(&side(Side::B), lower, upper))
        }
        Scenario::WindowJoin => join_lines(side(Side::A).window_join(&side(Side::B), Tumbling::of(size?))),
        Scenario::CoProcess => side(Side::A).connect(&side(Side::B)).process(AsOf::new).id("as-of"),
    })
}

fn by_key(rows: &Stream<Row>) -> KeyedStream<String, Row> {
    rows.key_by(|row| row.key.clone())
}

fn join_lines(join: tidemill::Joined<String, Row, Row>) -> Stream<String> {
    let pairs = join.map(|a, b| format!("join,{},{},{},{},{}", a.key, a.ts, a.value, b.ts, b.value)).id("join");
    pairs.process(|pair, context| {
        context.emit(format!("{pair},{}", context.timestamp().unwrap_or(Timestamp::MIN).millis()));
    })
}

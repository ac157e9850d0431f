//! Copies records from one format to another.

use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};
use tidemill::{
    BadRecord, Connector, Env, Files, Millis, Print, Readable, Record, SideOutput, Stdin, Stream, Timestamp, Watermarks,
};

#[derive(Parser)]
struct Args {
    /// A file, a folder or a glob, or - for standard input
    #[arg(long)]
    input: String,
    /// A folder for the records, in which bad/ gets the dead letters as JSON Lines. Without it, both are printed
    #[arg(long)]
    output: Option<String>,
    #[arg(long, default_value = "csv")]
    from: Format,
    #[arg(long, default_value = "json-lines")]
    to: Format,
    #[arg(long, default_value = "fail")]
    on_bad_record: OnBadRecord,
    #[arg(long)]
    max_record_bytes: Option<u64>,
    #[arg(long)]
    rate: Option<f64>,
    /// The milliseconds between looks for new files
    #[arg(long)]
    watch: Option<i64>,
    #[arg(long)]
    skip_missing_files: bool,
    #[arg(long)]
    gzip: bool,
    #[arg(long)]
    partition_by: Vec<String>,
    #[arg(long)]
    partition_by_time: Option<String>,
    #[arg(long)]
    max_open_files: Option<u32>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Csv,
    JsonLines,
    Parquet,
    /// Read as strings. Other records are written as JSON
    Text,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum OnBadRecord {
    Fail,
    Skip,
    DeadLetter,
}

#[derive(Clone, Serialize, Deserialize)]
struct Row {
    id: i64,
    name: String,
    at: Timestamp,
    score: Option<f64>,
}

const BAD: SideOutput<BadRecord> = SideOutput::new("bad");

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let rows = |mut rows: Stream<Row>| {
        if args.partition_by_time.is_some() {
            rows = rows.event_time(|row| row.at, Watermarks::lag(Millis(0))).id("at");
        }
        write(rows, |row| serde_json::to_string(&row).expect("a row is JSON"), &args);
    };
    match (args.from, args.input.as_str()) {
        (Format::Csv, "-") => rows(read(env, Stdin::csv(), &args)),
        (Format::Csv, path) => rows(read(env, source(Files::csv(path), &args), &args)),
        (Format::JsonLines, "-") => rows(read(env, Stdin::json_lines(), &args)),
        (Format::JsonLines, path) => rows(read(env, source(Files::json_lines(path), &args), &args)),
        (Format::Parquet, path) => rows(read(env, source(Files::parquet(path), &args), &args)),
        (Format::Text, "-") => write(read(env, Stdin::text(), &args), |line| line, &args),
        (Format::Text, path) => write(read(env, source(Files::text(path), &args), &args), |line| line, &args),
    }
}

fn source<T: Record>(mut files: Connector<T, Files>, args: &Args) -> Connector<T, Files> {
    if let Some(interval) = args.watch {
        files = files.watch(Millis(interval));
    }
    if args.skip_missing_files { files.skip_missing_files() } else { files }
}

fn sink<T: Record>(mut files: Connector<T, Files>, args: &Args) -> Connector<T, Files> {
    if let Some(pattern) = &args.partition_by_time {
        files = files.partition_by_time(pattern);
    }
    if let Some(count) = args.max_open_files {
        files = files.max_open_files(count);
    }
    if args.gzip { files.gzip() } else { files }.partition_by(&args.partition_by)
}

fn read<T: Record>(env: &Env, mut from: Connector<T, impl Readable>, args: &Args) -> Stream<T> {
    if let Some(bytes) = args.max_record_bytes {
        from = from.max_record_bytes(bytes);
    }
    from = match args.on_bad_record {
        OnBadRecord::Fail => from,
        OnBadRecord::Skip => from.skip_bad_records(),
        OnBadRecord::DeadLetter => from.dead_letters_to(BAD),
    };
    let records = env.read(from.rate(args.rate)).id("input");
    if args.on_bad_record == OnBadRecord::DeadLetter {
        match &args.output {
            Some(output) => records.side_output(BAD).write(Files::json_lines(format!("{output}/bad"))).id("bad"),
            None => records.side_output(BAD).print().id("bad"),
        };
    }
    records
}

fn write<T: Record>(records: Stream<T>, as_text: fn(T) -> String, args: &Args) {
    let written = match (args.to, &args.output) {
        (Format::Csv, Some(output)) => records.write(sink(Files::csv(output), args)),
        (Format::Csv, None) => records.write(Print::csv()),
        (Format::JsonLines, Some(output)) => records.write(sink(Files::json_lines(output), args)),
        (Format::JsonLines, None) => records.write(Print::json_lines()),
        (Format::Parquet, output) => records.write(sink(Files::parquet(output.as_ref().expect("a folder")), args)),
        (Format::Text, Some(output)) => records.map(as_text).write(sink(Files::text(output), args)),
        (Format::Text, None) => records.map(as_text).write(Print::text()),
    };
    written.id("output");
}

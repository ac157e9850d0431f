//! Copies records from one format to another.

use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};
use tidemill::{BadRecord, Connector, Env, Files, Print, Readable, Record, SideOutput, Stdin, Stream, Timestamp};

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
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Csv,
    JsonLines,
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
    let row_as_text = |row: Row| serde_json::to_string(&row).expect("a row is JSON");
    match (args.from, args.input.as_str()) {
        (Format::Csv, "-") => write(read(env, Stdin::csv(), &args), row_as_text, &args),
        (Format::Csv, path) => write(read(env, Files::csv(path), &args), row_as_text, &args),
        (Format::JsonLines, "-") => write(read(env, Stdin::json_lines(), &args), row_as_text, &args),
        (Format::JsonLines, path) => write(read(env, Files::json_lines(path), &args), row_as_text, &args),
        (Format::Text, "-") => write(read(env, Stdin::text(), &args), |line| line, &args),
        (Format::Text, path) => write(read(env, Files::text(path), &args), |line| line, &args),
    }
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
    let sink = match (args.to, &args.output) {
        (Format::Csv, Some(output)) => records.write(Files::csv(output)),
        (Format::Csv, None) => records.write(Print::csv()),
        (Format::JsonLines, Some(output)) => records.write(Files::json_lines(output)),
        (Format::JsonLines, None) => records.write(Print::json_lines()),
        (Format::Text, Some(output)) => records.map(as_text).write(Files::text(output)),
        (Format::Text, None) => records.map(as_text).write(Print::text()),
    };
    sink.id("output");
}

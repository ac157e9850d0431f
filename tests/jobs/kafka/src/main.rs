//! Reads Kafka and writes Kafka, with every option of both as an argument.

use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};
use tidemill::{
    BadRecord, Connector, Env, Kafka, Message, Millis, Offset, Record, SideOutput, Stream, Timestamp, Topics, Tumbling,
    Watermarks,
};

#[derive(Parser)]
struct Args {
    #[arg(long)]
    mode: Mode,
    /// HOST:PORT, or @NAME for a named connection
    #[arg(long)]
    brokers: String,
    /// Topics with commas between, or ~PATTERN
    #[arg(long)]
    input: String,
    /// A topic. Without it, the records are printed
    #[arg(long)]
    output: Option<String>,
    /// NAME=VALUE
    #[arg(long)]
    property: Vec<String>,
    #[arg(long)]
    group: Option<String>,
    /// earliest, latest, committed or milliseconds
    #[arg(long, value_parser = offset)]
    start: Option<Offset>,
    #[arg(long, value_parser = offset)]
    end: Option<Offset>,
    #[arg(long)]
    discovery: Option<i64>,
    #[arg(long)]
    skip_missing: bool,
    #[arg(long)]
    skip_bad: bool,
    /// A topic for the bad messages, as they were
    #[arg(long)]
    dead_letters: Option<String>,
    #[arg(long)]
    rate: Option<f64>,
    #[arg(long)]
    exactly_once: bool,
    #[arg(long)]
    prefix: Option<String>,
    #[arg(long, default_value = "output")]
    sink_id: String,
    #[arg(long)]
    idle_after: Option<i64>,
    #[arg(long)]
    max_ahead: Option<i64>,
    /// The milliseconds that the record with the value "slow" takes
    #[arg(long, default_value_t = 0)]
    slow: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// Copies values
    Text,
    /// Copies messages through a shuffle, and adds a header that says where each was read
    Messages,
    /// Orders as JSON, to rows of CSV
    Orders,
    /// Counts the messages of each second, by their timestamps: "START COUNT"
    Seconds,
    /// For the benchmark: departures as JSON, to their delays as JSON
    Delays,
}

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: i64,
    item: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Departure {
    id: i64,
    sent: i64,
    carrier: String,
    origin: String,
    dest: String,
    delay: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Delay {
    id: i64,
    sent: i64,
    route: String,
    late: bool,
}

const BAD: SideOutput<BadRecord> = SideOutput::new("bad");

fn offset(text: &str) -> Result<Offset, std::num::ParseIntError> {
    Ok(match text {
        "earliest" => Offset::Earliest,
        "latest" => Offset::Latest,
        "committed" => Offset::Committed,
        millis => Offset::At(Timestamp::from_millis(millis.parse()?)),
    })
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let kafka = args.brokers.strip_prefix('@').map_or_else(|| Kafka::brokers(&args.brokers), Kafka::connection);
    let properties = args.property.iter().filter_map(|it| it.split_once('='));
    let kafka = properties.fold(kafka, |kafka, (name, value)| kafka.property(name, value));
    let input =
        args.input.strip_prefix('~').map_or_else(|| args.input.split(',').collect::<Vec<_>>().into(), Topics::pattern);
    let (output, job) = (args.output.clone().unwrap_or_default(), Job { env, kafka: &kafka, args: &args });
    match args.mode {
        Mode::Text => job.write(&job.read(kafka.text(input)), kafka.text(output)),
        Mode::Messages => {
            let messages = job.read(kafka.bytes(input).messages()).rebalance().map(|message| {
                let place = format!("{}/{}/{}", message.topic, message.partition, message.offset);
                message.with_header("from", place)
            });
            job.write(&messages, kafka.bytes(output).messages());
        }
        Mode::Orders => job.write(&job.read(kafka.json::<Order>(input)), kafka.csv(output).delimiter(';')),
        Mode::Seconds => job.write(&seconds(&job.read(kafka.text(input).messages()), &args), kafka.text(output)),
        Mode::Delays => {
            let delays = job.read(kafka.json(input)).map(|Departure { id, sent, carrier, origin, dest, delay }| {
                Delay { id, sent, route: [&carrier, " ", &origin, "-", &dest].concat(), late: delay > 15 }
            });
            job.write(&delays, kafka.json(output));
        }
    }
}

fn seconds(messages: &Stream<Message<String>>, args: &Args) -> Stream<String> {
    const LATE: SideOutput<Message<String>> = SideOutput::new("late");
    let mut watermarks = Watermarks::lag(Millis(0));
    if let Some(millis) = args.idle_after {
        watermarks = watermarks.idle_after(Millis(millis));
    }
    if let Some(millis) = args.max_ahead {
        watermarks = watermarks.max_ahead(Millis(millis));
    }
    let slow = std::time::Duration::from_millis(args.slow);
    let dawdle = move |message: Message<String>| {
        if message.value.as_deref() == Some("slow") {
            std::thread::sleep(slow);
        }
        message
    };
    let timed = messages.event_time(|message| message.timestamp, watermarks).id("time").map(dawdle);
    let counts = timed.key_by(|_| 0).window(Tumbling::of(Millis(1000))).late_to(LATE).count().id("seconds");
    let late = counts.side_output(LATE).map(|message| format!("late {}", message.timestamp.millis()));
    counts.map(|second| format!("{} {}", second.start.millis(), second.value)).union(&late)
}

struct Job<'a> {
    env: &'a Env,
    kafka: &'a Kafka,
    args: &'a Args,
}

impl Job<'_> {
    fn read<T: Record>(&self, mut from: Connector<T, Kafka>) -> Stream<T> {
        let args = self.args;
        from = args.group.iter().fold(from, Connector::group);
        from = args.start.into_iter().fold(from, Connector::start);
        from = args.end.into_iter().fold(from, Connector::end);
        from = args.discovery.map(Millis).into_iter().fold(from, Connector::discovery_interval);
        from = if args.skip_missing { from.skip_missing_offsets() } else { from };
        from = if args.skip_bad { from.skip_bad_records() } else { from };
        from = if args.dead_letters.is_some() { from.dead_letters_to(BAD) } else { from };
        let records = self.env.read(from.rate(args.rate)).id("input");
        if let Some(topic) = &args.dead_letters {
            let letter = |bad: BadRecord| {
                let message = bad.message?;
                let place = format!("{}/{}/{}", message.topic, message.partition, message.offset);
                Some(message.with_header("from", place).with_header("error", bad.error))
            };
            records.side_output(BAD).filter_map(letter).write(self.kafka.bytes(topic).messages()).id("bad");
        }
        records
    }

    fn write<T: Record>(&self, records: &Stream<T>, mut to: Connector<T, Kafka>) {
        to = if self.args.exactly_once { to.exactly_once() } else { to };
        to = self.args.prefix.iter().fold(to, Connector::transactional_id_prefix);
        if self.args.output.is_some() { records.write(to) } else { records.print() }.id(&self.args.sink_id);
    }
}

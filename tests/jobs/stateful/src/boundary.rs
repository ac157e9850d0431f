//! What crosses between host and job apart from state: typed input, each kind of output, lookups and failures.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidemill::{
    BadRecord, Bytes, Compression, EndOfInput, Env, Files, Http, Kafka, Millis, Offset, Postgres, Request, Retry,
    SideOutput, Stream, Timestamp, Topics, Tumbling, Watermarks,
};

use crate::Args;

const BAD: SideOutput<BadRecord> = SideOutput::new("bad");
const LATE: SideOutput<Order> = SideOutput::new("late");

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: u64,
    at: Timestamp,
    #[serde(alias = "article")]
    item: String,
    status: Status,
    paid: bool,
    weight: Option<f64>,
    #[serde(default)]
    tags: Vec<String>,
    counts: BTreeMap<String, i32>,
    shelf: (u8, i16),
    photo: Bytes,
}

#[derive(Clone, Serialize, Deserialize)]
enum Status {
    Open,
    Shipped,
}

#[derive(Clone, Serialize, Deserialize)]
struct Thing {
    name: String,
    size: u32,
}

/// Reads `orders.jsonl` in `--folder`, writes beside it, and asks `--service` about each item.
pub fn orders(env: &Env, args: &Args) {
    let path = |name: &str| format!("{}/{name}", args.folder);
    let read = env.read(Files::json_lines::<Order>(path("orders.jsonl")).dead_letters_to(BAD));
    read.side_output(BAD).map(|bad| format!("bad {} {}", bad.line, bad.field.unwrap_or_default())).print();
    let orders = read.event_time(|order| order.at, Watermarks::lag(Millis(0)).max_ahead(Millis(60_000)));
    orders.write(Files::csv(path("csv")));
    orders.write(Files::json_lines(path("json")));
    orders.map(|order| (order.id, order.item)).write(Files::parquet(path("parquet")).compression(Compression::Zstd));

    let seconds = orders.key_by(|order| order.paid).window(Tumbling::of(Millis(1000))).late_to(LATE).count();
    seconds.map(|it| format!("second {} {} {}", it.start, it.key, it.value)).print();
    seconds.side_output(LATE).map(|order| format!("late {}", order.id)).print();

    let things = Http::json::<Thing>(&args.service).retry(Retry::attempts(1)).cache(Millis(60_000));
    let answers = orders.lookup(
        things,
        |order| Some(Request::get().segment(&order.item).query("id", order.id)),
        |order, answer| match answer {
            Ok(thing) => format!("thing {} {:?}", order.id, thing.map(|it| (it.name, it.size))),
            Err(failure) => format!("thing {} {:?} {:?}", order.id, failure.kind, failure.code),
        },
    );
    answers.print();
}

/// One window whose rows take many pages.
pub fn pages(numbers: &Stream<i64>) {
    let all = numbers.key_by(|_| ()).window(EndOfInput);
    all.process(|(), _, rows, context| context.emit(rows.sum::<i64>())).print();
}

/// In the middle of a chain, an operator panics or never returns.
pub fn failure(numbers: &Stream<i64>, spins: bool) {
    let check = move |number: i64| {
        while spins && std::hint::black_box(number) == 13 {}
        assert!(number != 13, "13 is unlucky");
        number
    };
    numbers.map(check).name("check").map(|number| number + 1).print();
}

/// Only to be planned. It states the options of the connectors that need a server.
pub fn servers(env: &Env) {
    let retry = || Retry::attempts(2).backoff(Millis(1)).max_backoff(Millis(2));
    let kafka =
        Kafka::brokers("broker.invalid:9092").property("linger.ms", 1).schema_registry("http://registry.invalid");
    let topics = kafka.avro::<Thing>(Topics::pattern("things-.*")).retry(retry()).group("group");
    let topics = topics.start(Offset::Committed).end(Offset::At(Timestamp::from_millis(1))).skip_missing_offsets();
    let things = env.read(topics.rate(10.0).max_record_bytes(1000).skip_bad_records());
    things.write(kafka.avro("copies").subject("copies").record_name("shop.Thing"));
    let events = Kafka::brokers("events.invalid:9092");
    let messages = env.read(events.bytes("raw").discovery_interval(Millis(1000)).messages());
    messages.write(events.bytes("out").messages().exactly_once().transactional_id_prefix("prefix"));

    let database = Postgres::url("postgresql://database.invalid/shop");
    let query = database.query::<Thing>("SELECT * FROM things WHERE name = $1").concurrency(2).unordered();
    let query = query.timeout(Millis(1000)).cache(Millis(1000)).max_cache_entries(10).max_answer_bytes(1000);
    let found = things.lookup(query, |it| Some((it.name.clone(),)), |it, found| found.ok().flatten().unwrap_or(it));
    let upsert = database.upsert("things", ["name"]).schema("shop").batch_rows(10).timeout(Millis(1000));
    found.write(upsert.retry(retry()).skip_bad_records()).slot_sharing_group("database").parallelism(1);
}

//! Copies orders, which have a field of every type, and prints them as JSON.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use clap::Parser;
use serde::{Deserialize, Serialize};
use tidemill::{
    BadRecord, Compression, Connector, Env, Files, Kafka, Millis, Offset, Readable, Retry, SideOutput, Stream,
    Timestamp,
};

#[derive(Parser)]
struct Args {
    /// Parquet files, or a topic
    #[arg(long)]
    input: String,
    /// A folder, or a topic
    #[arg(long)]
    output: Option<String>,
    /// Reads and writes Avro on Kafka
    #[arg(long, requires = "registry")]
    brokers: Option<String>,
    #[arg(long)]
    registry: Option<String>,
    #[arg(long)]
    latest_schema: bool,
    /// Prints bad records too
    #[arg(long)]
    dead_letters: bool,
    /// Prints whatever the input holds
    #[arg(long)]
    untyped: bool,
    /// Of the prices that are written
    #[arg(long, default_value_t = 2)]
    scale: u8,
}

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: i64,
    writer: String,
    #[serde(alias = "client")]
    customer_name: String,
    at: Timestamp,
    day: NaiveDate,
    price: String,
    weight: Option<f64>,
    paid: bool,
    status: Status,
    #[serde(with = "serde_bytes")]
    photo: Vec<u8>,
    tags: Vec<Option<String>>,
    counts: BTreeMap<String, i64>,
    address: Option<Address>,
    items: Vec<Item>,
    #[serde(default = "no_note")]
    note: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Status {
    Open,
    Shipped,
}

#[derive(Clone, Serialize, Deserialize)]
struct Address {
    city: String,
    zip: Option<i32>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Item {
    sku: String,
    price: String,
}

fn no_note() -> String {
    "none".into()
}

const BAD: SideOutput<BadRecord> = SideOutput::new("bad");

#[tidemill::main]
fn main(env: &Env, args: Args) {
    if args.untyped {
        env.read(Files::parquet::<serde_json::Value>(args.input)).print();
        return;
    }
    if let Some((brokers, registry)) = args.brokers.as_ref().zip(args.registry.as_ref()) {
        let (kafka, retry) =
            (Kafka::brokers(brokers).schema_registry(registry), Retry::attempts(4).backoff(Millis(10)));
        let orders = read(env, kafka.avro(&args.input).end(Offset::Latest).retry(retry), &args);
        if let Some(output) = &args.output {
            let topic = kafka.avro(output).retry(retry).record_name("shop.Copy");
            let topic = topic.decimal("price", 12, args.scale).decimal("items.price", 38, 18);
            orders.write(if args.latest_schema { topic.latest_schema() } else { topic });
        }
        return;
    }
    let orders = read(env, Files::parquet(&args.input), &args);
    if let Some(output) = args.output {
        let files = Files::parquet(output).compression(Compression::Zstd).partition_by(["writer"]);
        orders.write(files.decimal("price", 12, args.scale).decimal("items.price", 38, 18));
    }
}

fn read(env: &Env, source: Connector<Order, impl Readable>, args: &Args) -> Stream<Order> {
    let orders = env.read(if args.dead_letters { source.dead_letters_to(BAD) } else { source });
    if args.dead_letters {
        orders.side_output(BAD).print();
    }
    orders.print();
    orders
}

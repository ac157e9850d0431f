//! Copies orders, which have a field of every type, and prints them as JSON.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use clap::Parser;
use serde::{Deserialize, Serialize};
use tidemill::{BadRecord, Compression, Env, Files, SideOutput, Timestamp};

#[derive(Parser)]
struct Args {
    /// Parquet files
    #[arg(long)]
    input: String,
    /// A folder
    #[arg(long)]
    output: Option<String>,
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
    let source = Files::parquet::<Order>(args.input);
    let orders = env.read(if args.dead_letters { source.dead_letters_to(BAD) } else { source });
    if args.dead_letters {
        orders.side_output(BAD).print();
    }
    orders.print();
    if let Some(output) = args.output {
        let files = Files::parquet(output).compression(Compression::Zstd).partition_by(["writer"]);
        orders.write(files.decimal("price", 12, args.scale).decimal("items.price", 38, 18));
    }
}

//! The events, and where the queries read and write.
//!
//! People, auctions and bids share one set of CSV columns. A query's row type names only those that it uses, so the
//! others are never decoded. A number that some kinds of event lack has a default.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemill::{Env, Files, Print, Record, SideOutput, Stream, Timestamp, Watermarks};

pub const DAY: Duration = Duration::from_hours(24);
const LAG: Duration = Duration::from_secs(4);

pub struct Folders<'a> {
    pub env: &'a Env,
    pub input: String,
    pub output: Option<String>,
}

impl Folders<'_> {
    pub fn read<T: Record>(&self) -> Stream<T> {
        self.env.read(Files::csv::<T>(&self.input)).id("events")
    }

    pub fn read_timed<T: Record>(&self, time_of: impl Fn(&T) -> Timestamp + 'static) -> Stream<T> {
        self.read().event_time(time_of, Watermarks::lag(LAG)).id("event-time")
    }

    pub fn write<T: Record>(&self, rows: Stream<T>) {
        match &self.output {
            Some(folder) => rows.write(Files::csv(folder)).id("results"),
            None => rows.write(Print::csv()).id("results"),
        };
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Person,
    Auction,
    #[default]
    Bid,
}

/// Where two bids tie in what a query ranks them by, their own order decides.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bid {
    pub auction: u64,
    pub bidder: u64,
    pub price: u64,
    pub channel: String,
    pub url: String,
    pub time: Timestamp,
    pub extra: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Auction {
    pub id: u64,
    pub item: String,
    pub description: String,
    pub initial_bid: u64,
    pub reserve: u64,
    pub time: Timestamp,
    pub expires: Timestamp,
    pub seller: u64,
    pub category: u64,
    pub extra: String,
}

/// The row of the queries that need a bid without its channel and URL.
#[derive(Clone, Serialize, Deserialize)]
pub struct ShortBid {
    pub kind: Kind,
    #[serde(default)]
    pub auction: u64,
    #[serde(rename = "person")]
    pub bidder: u64,
    #[serde(default)]
    pub price: u64,
    pub time: Timestamp,
    pub extra: String,
}

/// The two inputs of a join, from one stream of rows.
pub enum Side<L, R> {
    Left(L),
    Right(R),
    Neither,
}

/// Moves each row to one side. Two filters on the stream would each be given a copy of it.
pub fn split<T: Record, L: Record, R: Record>(
    rows: Stream<T>,
    side_of: impl Fn(T) -> Side<L, R> + 'static,
) -> (Stream<L>, Stream<R>) {
    let left = SideOutput::<L>::new("left");
    let right = rows.process(move |row, context| match side_of(row) {
        Side::Left(record) => context.emit_to(left, record),
        Side::Right(record) => context.emit(record),
        Side::Neither => {}
    });
    (right.side_output(left), right)
}

//! The daily reports, which count bids in three ranks of price.

use serde::{Deserialize, Serialize};
use tidemill::{Aggregate, KeyedContext, KeyedProcess, MapState, Millis, Timer, Timestamp, Tumbling, ValueState};

use crate::events::{DAY, Folders, Kind};

/// A count over all prices, and then one for each rank.
type Counts = [u64; 4];

/// The place of a price's rank in [`Counts`].
fn rank(price: u64) -> usize {
    match price {
        ..10_000 => 1,
        10_000..1_000_000 => 2,
        _ => 3,
    }
}

fn count_bid(counts: &mut Counts, price: u64) {
    counts[0] += 1;
    counts[rank(price)] += 1;
}

fn add_counts(counts: &mut Counts, other: Counts) {
    counts.iter_mut().zip(other).for_each(|(count, more)| *count += more);
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Report {
    bids: Counts,
    /// Distinct ones, as are the auctions.
    bidders: Counts,
    auctions: Counts,
}

/// q15: each day's bids, distinct bidders and distinct auctions.
pub fn bidding(folders: &Folders) {
    #[derive(Clone, Serialize, Deserialize)]
    struct Row {
        kind: Kind,
        time: Timestamp,
        person: u64,
        #[serde(default)]
        auction: u64,
        #[serde(default)]
        price: u64,
    }

    // A day is a single key, so the work is first spread over its bidders and auctions.
    let parties = folders
        .read_timed(|row: &Row| row.time)
        .filter(|row| row.kind == Kind::Bid)
        .flat_map(|bid| [(Role::Bidder, bid.person, bid.price), (Role::Auction, bid.auction, bid.price)])
        .key_by(|&(role, id, _)| (role, id))
        .window(Tumbling::of(DAY))
        .aggregate::<PartyBids>()
        .id("parties");
    let days = parties
        .map(|party| (party.key.0, party.value.0))
        .key_by(|_| 0_u8)
        .window(Tumbling::of(DAY))
        .aggregate::<Report>()
        .id("days");
    folders.write(days.map(|day| {
        let Report { bids: b, bidders: p, auctions: a } = day.value;
        (day.start, b[0], b[1], b[2], b[3], p[0], p[1], p[2], p[3], a[0], a[1], a[2], a[3])
    }));
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Role {
    Bidder,
    Auction,
}

/// The bids of one bidder, or at one auction.
#[derive(Clone, Default, Serialize, Deserialize)]
struct PartyBids(Counts);

impl Aggregate<(Role, u64, u64)> for PartyBids {
    const ANY_ORDER: bool = true;

    fn add(&mut self, &(_, _, price): &(Role, u64, u64)) {
        count_bid(&mut self.0, price);
    }

    fn merge(&mut self, other: Self) {
        add_counts(&mut self.0, other.0);
    }
}

impl Aggregate<(Role, Counts)> for Report {
    const ANY_ORDER: bool = true;

    fn add(&mut self, &(role, bids): &(Role, Counts)) {
        let once = bids.map(|count| count.min(1));
        self.merge(match role {
            Role::Bidder => Self { bids, bidders: once, ..Self::default() },
            Role::Auction => Self { auctions: once, ..Self::default() },
        });
    }

    fn merge(&mut self, other: Self) {
        add_counts(&mut self.bids, other.bids);
        add_counts(&mut self.bidders, other.bidders);
        add_counts(&mut self.auctions, other.auctions);
    }
}

/// q16: the same report for each channel, with the minute of its last bid.
pub fn channels(folders: &Folders) {
    let reports = folders
        .read_timed(|row: &ChannelBid| row.time)
        .filter(|row| row.kind == Kind::Bid)
        .key_by(|bid| (bid.channel.clone(), start_of_day(bid.time)))
        .process(|states| ChannelReport {
            so_far: states.value("report"),
            bidders: states.map("bidders"),
            auctions: states.map("auctions"),
        })
        .id("channels");
    folders.write(reports.map(|((channel, day), last_bid, Report { bids: b, bidders: p, auctions: a })| {
        let minutes = (last_bid - day).0 / 60_000;
        let minute = format!("{:02}:{:02}", minutes / 60, minutes % 60);
        (channel, day, minute, b[0], b[1], b[2], b[3], p[0], p[1], p[2], p[3], a[0], a[1], a[2], a[3])
    }));
}

fn start_of_day(time: Timestamp) -> Timestamp {
    time - Millis(time.millis().rem_euclid(Millis::from(DAY).0))
}

#[derive(Clone, Serialize, Deserialize)]
struct ChannelBid {
    kind: Kind,
    time: Timestamp,
    person: u64,
    #[serde(default)]
    auction: u64,
    #[serde(default)]
    price: u64,
    channel: String,
}

struct ChannelReport {
    /// With the time of the last bid.
    so_far: ValueState<(Timestamp, Report)>,
    /// For each id, a bit for each rank in which it has been counted.
    bidders: MapState<u64, u8>,
    auctions: MapState<u64, u8>,
}

impl KeyedProcess for ChannelReport {
    type Key = (String, Timestamp);
    type In = ChannelBid;
    type Out = (Self::Key, Timestamp, Report);

    fn on_record(&mut self, bid: ChannelBid, context: &KeyedContext<Self::Key, Self::Out>) {
        let (last_bid, mut report) = self.so_far.get().unwrap_or_else(|| {
            context.set_timer(Timer::Event(start_of_day(bid.time) + DAY - Millis(1)));
            (bid.time, Report::default())
        });
        count_bid(&mut report.bids, bid.price);
        count_distinct(&mut report.bidders, &mut self.bidders, bid.person, rank(bid.price));
        count_distinct(&mut report.auctions, &mut self.auctions, bid.auction, rank(bid.price));
        self.so_far.set((last_bid.max(bid.time), report));
    }

    fn on_timer(&mut self, _: Timer, context: &KeyedContext<Self::Key, Self::Out>) {
        if let Some((last_bid, report)) = self.so_far.take() {
            context.emit((context.key().clone(), last_bid, report));
        }
        self.bidders.clear();
        self.auctions.clear();
    }
}

fn count_distinct(counts: &mut Counts, seen: &mut MapState<u64, u8>, id: u64, rank: usize) {
    let ranks = seen.get(&id).unwrap_or(0);
    if ranks & (1 << rank) == 0 {
        counts[0] += u64::from(ranks == 0);
        counts[rank] += 1;
        seen.insert(&id, &(ranks | (1 << rank)));
    }
}

/// q17: the bids and prices of each auction on each day.
pub fn auctions(folders: &Folders) {
    #[derive(Clone, Serialize, Deserialize)]
    struct Row {
        kind: Kind,
        time: Timestamp,
        #[serde(default)]
        auction: u64,
        #[serde(default)]
        price: u64,
    }

    let days = folders
        .read_timed(|row: &Row| row.time)
        .filter_map(|row| (row.kind == Kind::Bid).then_some((row.auction, row.price)))
        .key_by(|&(auction, _)| auction)
        .window(Tumbling::of(DAY))
        .aggregate::<Prices>()
        .id("prices");
    folders.write(days.map(|day| {
        let Prices { bids: [all, low, middle, high], min, max, sum } = day.value;
        (day.key, day.start, all, low, middle, high, min, max, sum / all, sum)
    }));
}

#[derive(Clone, Serialize, Deserialize)]
struct Prices {
    bids: Counts,
    min: u64,
    max: u64,
    sum: u64,
}

impl Default for Prices {
    fn default() -> Self {
        Self { bids: Counts::default(), min: u64::MAX, max: 0, sum: 0 }
    }
}

impl Aggregate<(u64, u64)> for Prices {
    const ANY_ORDER: bool = true;

    fn add(&mut self, &(_, price): &(u64, u64)) {
        count_bid(&mut self.bids, price);
        (self.min, self.max, self.sum) = (self.min.min(price), self.max.max(price), self.sum + price);
    }

    fn merge(&mut self, other: Self) {
        add_counts(&mut self.bids, other.bids);
        (self.min, self.max, self.sum) = (self.min.min(other.min), self.max.max(other.max), self.sum + other.sum);
    }
}

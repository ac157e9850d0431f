//! The queries that keep whole bids for a day, and so have the most state.

use serde::{Deserialize, Serialize};
use tidemill::{Aggregate, Stream, Timestamp, Tumbling};

use crate::events::{Bid, DAY, Folders, Kind};

const PLACES: usize = 10;

/// q18: each day, the last bid of each bidder at each auction.
pub fn last_bids(folders: &Folders) {
    let last =
        bids(folders).key_by(|bid| (bid.bidder, bid.auction)).window(Tumbling::of(DAY)).aggregate::<Last>().id("last");
    folders.write(last.filter_map(|day| day.value.0));
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Last(Option<Bid>);

impl Last {
    fn is_before(&self, bid: &Bid) -> bool {
        self.0.as_ref().is_none_or(|last| (last.time, last) < (bid.time, bid))
    }
}

impl Aggregate<Bid> for Last {
    const ANY_ORDER: bool = true;

    fn add(&mut self, bid: &Bid) {
        if self.is_before(bid) {
            self.0 = Some(bid.clone());
        }
    }

    fn merge(&mut self, other: Self) {
        if other.0.as_ref().is_some_and(|bid| self.is_before(bid)) {
            *self = other;
        }
    }
}

/// q19: each day, the ten highest bids at each auction.
pub fn top_ten(folders: &Folders) {
    let top = bids(folders).key_by(|bid| bid.auction).window(Tumbling::of(DAY)).aggregate::<Top>().id("top");
    folders.write(top.flat_map(|day| {
        day.value.0.into_iter().zip(1_u8..).map(|(Bid { auction, bidder, price, channel, url, time, extra }, place)| {
            (auction, bidder, price, channel, url, time, extra, place)
        })
    }));
}

/// The highest first.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Top(Vec<Bid>);

impl Top {
    fn place_of(&self, bid: &Bid) -> Option<usize> {
        let lower = self.0.iter().rev().take_while(|held| (held.price, *held) < (bid.price, bid)).count();
        Some(self.0.len() - lower).filter(|&place| place < PLACES)
    }

    fn insert(&mut self, place: usize, bid: Bid) {
        self.0.truncate(PLACES - 1);
        self.0.insert(place, bid);
    }
}

impl Aggregate<Bid> for Top {
    const ANY_ORDER: bool = true;

    fn add(&mut self, bid: &Bid) {
        if let Some(place) = self.place_of(bid) {
            self.insert(place, bid.clone());
        }
    }

    fn merge(&mut self, other: Self) {
        for bid in other.0 {
            if let Some(place) = self.place_of(&bid) {
                self.insert(place, bid);
            }
        }
    }
}

fn bids(folders: &Folders) -> Stream<Bid> {
    #[derive(Clone, Serialize, Deserialize)]
    struct Row {
        kind: Kind,
        time: Timestamp,
        person: u64,
        #[serde(default)]
        auction: u64,
        #[serde(default)]
        price: u64,
        channel: String,
        url: String,
        extra: String,
    }

    let rows = folders.read_timed(|row: &Row| row.time);
    rows.filter_map(|Row { kind, time, person, auction, price, channel, url, extra }| {
        (kind == Kind::Bid).then_some(Bid { auction, bidder: person, price, channel, url, time, extra })
    })
}

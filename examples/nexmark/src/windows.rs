//! The queries over windows of a few seconds.

use std::cmp::Ordering;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemill::{Aggregate, Record, Session, Sliding, Timestamp, Tumbling};

use crate::events::{Folders, Kind, ShortBid};

const WINDOW: Duration = Duration::from_secs(10);
const SLIDE: Duration = Duration::from_secs(2);

/// q5: every two seconds, the auctions with the most bids in the last ten.
pub fn hot_items(folders: &Folders) {
    #[derive(Clone, Serialize, Deserialize)]
    struct Row {
        kind: Kind,
        time: Timestamp,
        #[serde(default)]
        auction: u64,
    }

    // Each bid is counted once, in its slice. Only the slices' counts go to five windows each.
    let slices = folders
        .read_timed(|row: &Row| row.time)
        .filter_map(|row| (row.kind == Kind::Bid).then_some(row.auction))
        .key_by(|&auction| auction)
        .window(Tumbling::of(SLIDE))
        .count()
        .id("slices");
    let counts = slices
        .map(|slice| (slice.key, slice.value))
        .key_by(|&(auction, _)| auction)
        .window(Sliding::of(WINDOW, SLIDE))
        .reduce(|(_, sum), (_, bids)| *sum += bids)
        .id("counts");
    let hottest = counts
        .map(|count| (count.value.1, count.key))
        .key_by(|_| 0_u8)
        .window(Tumbling::of(SLIDE))
        .aggregate::<Highest<u64>>()
        .id("hottest");
    folders.write(hottest.flat_map(|window| {
        let Highest { score, tied } = window.value;
        tied.into_iter().map(move |auction| (auction, score))
    }));
}

/// q7: the highest bids of every ten seconds.
pub fn highest_bids(folders: &Folders) {
    let highest = folders
        .read_timed(|row: &ShortBid| row.time)
        .filter_map(|row| {
            (row.kind == Kind::Bid).then_some((row.price, (row.auction, row.bidder, row.time, row.extra)))
        })
        .key_by(|_| 0_u8)
        .window(Tumbling::of(WINDOW))
        .aggregate::<Highest<_>>()
        .id("highest");
    folders.write(highest.flat_map(|window| {
        let Highest { score, tied } = window.value;
        tied.into_iter().map(move |(auction, bidder, time, extra)| (auction, score, bidder, time, extra))
    }));
}

/// Of pairs of a score and an item, the items with the highest score.
#[derive(Clone, Serialize, Deserialize)]
struct Highest<T> {
    score: u64,
    tied: Vec<T>,
}

impl<T> Default for Highest<T> {
    fn default() -> Self {
        Self { score: 0, tied: Vec::new() }
    }
}

impl<T: Record> Aggregate<(u64, T)> for Highest<T> {
    const ANY_ORDER: bool = true;

    fn add(&mut self, (score, item): &(u64, T)) {
        if *score >= self.score {
            self.merge(Self { score: *score, tied: vec![item.clone()] });
        }
    }

    fn merge(&mut self, other: Self) {
        match other.score.cmp(&self.score) {
            Ordering::Greater => *self = other,
            Ordering::Equal => self.tied.extend(other.tied),
            Ordering::Less => {}
        }
    }
}

/// q8: the people who opened an auction in the same ten seconds as they joined.
pub fn new_sellers(folders: &Folders) {
    #[derive(Clone, Serialize, Deserialize)]
    struct Row {
        kind: Kind,
        time: Timestamp,
        person: u64,
        name: String,
    }

    let people = folders
        .read_timed(|row: &Row| row.time)
        .filter_map(|row| match row.kind {
            Kind::Person => Some((row.person, Activity { joined_as: Some(row.name), sold: false })),
            Kind::Auction => Some((row.person, Activity { joined_as: None, sold: true })),
            Kind::Bid => None,
        })
        .key_by(|&(person, _)| person)
        .window(Tumbling::of(WINDOW))
        .aggregate::<Activity>()
        .id("activity");
    folders.write(people.filter_map(|window| {
        let name = window.value.joined_as.filter(|_| window.value.sold)?;
        Some((window.key, name, window.start))
    }));
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Activity {
    joined_as: Option<String>,
    sold: bool,
}

impl Aggregate<(u64, Activity)> for Activity {
    const ANY_ORDER: bool = true;

    fn add(&mut self, (_, activity): &(u64, Activity)) {
        self.merge(activity.clone());
    }

    fn merge(&mut self, other: Self) {
        self.joined_as = self.joined_as.take().or(other.joined_as);
        self.sold |= other.sold;
    }
}

/// q11: how many bids each person made in each session, which ends after ten seconds without one.
pub fn sessions(folders: &Folders) {
    #[derive(Clone, Serialize, Deserialize)]
    struct Row {
        kind: Kind,
        time: Timestamp,
        person: u64,
    }

    let sessions = folders
        .read_timed(|row: &Row| row.time)
        .filter_map(|row| (row.kind == Kind::Bid).then_some(row.person))
        .key_by(|&bidder| bidder)
        .window(Session::with_gap(WINDOW))
        .count()
        .id("sessions");
    folders.write(sessions.map(|session| (session.key, session.value, session.start, session.end)));
}

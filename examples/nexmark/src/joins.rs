//! The joins that have no bound in time: each pairs many records with the one that they name.

use serde::{Deserialize, Serialize};
use tidemill::{KeyedCoProcess, KeyedContext, ListState, Record, Stream, Timestamp, ValueState};

use crate::events::{Auction, Bid, Folders, Kind, Side, split};

const CATEGORY: u64 = 10;

/// q3: who in Oregon, Idaho or California sells in category 10, and at which auctions.
pub fn local_items(folders: &Folders) {
    #[derive(Clone, Serialize, Deserialize)]
    struct Row {
        kind: Kind,
        person: u64,
        #[serde(default)]
        auction: u64,
        #[serde(default)]
        category: u64,
        name: String,
        city: String,
        state: String,
    }

    let (people, auctions) = split(folders.read(), |row: Row| match row.kind {
        Kind::Person => {
            let is_local = matches!(row.state.as_str(), "OR" | "ID" | "CA");
            Side::Left((row.person, is_local.then_some((row.name, row.city, row.state))))
        }
        Kind::Auction if row.category == CATEGORY => Side::Right((row.person, row.auction)),
        _ => Side::Neither,
    });
    let pairs = join(people, auctions, |&(seller, _)| seller);
    folders.write(pairs.map(|((name, city, state), (_, auction))| (name, city, state, auction)));
}

/// q20: each bid in category 10, with its auction.
pub fn bids_with_auctions(folders: &Folders) {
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
        #[serde(default)]
        category: u64,
        #[serde(default)]
        expires: Timestamp,
        #[serde(default)]
        reserve: u64,
        name: String,
        description: String,
        extra: String,
    }

    let (auctions, bids) = split(folders.read(), |row: Row| {
        let Row { kind, time, person, auction, price, channel, url, category, expires, reserve, extra, .. } = row;
        match kind {
            Kind::Auction => {
                let (id, item, description, initial_bid, seller) = (auction, row.name, row.description, price, person);
                let auction =
                    Auction { id, item, description, initial_bid, reserve, time, expires, seller, category, extra };
                Side::Left((id, (category == CATEGORY).then_some(auction)))
            }
            Kind::Bid => Side::Right(Bid { auction, bidder: person, price, channel, url, time, extra }),
            Kind::Person => Side::Neither,
        }
    });
    folders.write(join(auctions, bids, |bid| bid.auction).map(|(auction, bid)| {
        let Auction { item, description, initial_bid, reserve, time, expires, seller, category, extra, .. } = auction;
        (
            bid.auction,
            bid.bidder,
            bid.price,
            bid.channel,
            bid.url,
            bid.time,
            bid.extra,
            item,
            description,
            initial_bid,
            reserve,
            time,
            expires,
            seller,
            category,
            extra,
        )
    }));
}

/// Each id comes once among the parents. One that the query does not want comes as `None`, so that its children need
/// not be kept.
fn join<P: Record, C: Record>(
    parents: Stream<(u64, Option<P>)>,
    children: Stream<C>,
    parent_of: impl Fn(&C) -> u64 + 'static,
) -> Stream<(P, C)> {
    parents
        .key_by(|&(id, _)| id)
        .connect(&children.key_by(parent_of))
        .process(|states| ManyToOne { parent: states.value("parent"), early: states.list("early") })
        .id("join")
}

struct ManyToOne<P, C> {
    parent: ValueState<Option<P>>,
    /// The children that came before their parent.
    early: ListState<C>,
}

impl<P: Record, C: Record> KeyedCoProcess for ManyToOne<P, C> {
    type Key = u64;
    type Left = (u64, Option<P>);
    type Right = C;
    type Out = (P, C);

    fn on_left(&mut self, (_, parent): Self::Left, context: &KeyedContext<u64, (P, C)>) {
        if let Some(parent) = &parent {
            self.early.iter().for_each(|child| context.emit((parent.clone(), child)));
        }
        self.early.clear();
        self.parent.set(parent);
    }

    fn on_right(&mut self, child: C, context: &KeyedContext<u64, (P, C)>) {
        match self.parent.get() {
            Some(Some(parent)) => context.emit((parent, child)),
            Some(None) => {}
            None => self.early.push(child),
        }
    }
}

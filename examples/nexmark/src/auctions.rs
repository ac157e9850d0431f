//! The queries about the bid that wins each auction.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use tidemill::{
    Aggregate, KeyedCoProcess, KeyedContext, ListState, Record, Stream, Timer, Timestamp, Tumbling, ValueState,
};

use crate::events::{Auction, DAY, Folders, Kind, Side, split};

/// q4: the average winning price in each category, of the auctions that close each day.
pub fn average_price_by_category(folders: &Folders) {
    #[derive(Clone, Serialize, Deserialize)]
    struct Row {
        kind: Kind,
        time: Timestamp,
        #[serde(default)]
        auction: u64,
        #[serde(default)]
        price: u64,
        #[serde(default)]
        category: u64,
        #[serde(default)]
        expires: Timestamp,
    }

    let (lots, offers) = split(folders.read_timed(|row: &Row| row.time), |row| {
        let Row { kind, time, auction, price, category, expires } = row;
        match kind {
            Kind::Auction => Side::Left(Lot { auction, opens: time, expires, details: category }),
            Kind::Bid => Side::Right(Offer { auction, price, time, details: 0_u8 }),
            Kind::Person => Side::Neither,
        }
    });
    let averages = winners(lots, offers)
        .map(|(category, offer)| (category, offer.price))
        .key_by(|&(category, _)| category)
        .window(Tumbling::of(DAY))
        .aggregate::<Average>()
        .id("average");
    folders.write(averages.map(|day| (day.key, day.start, day.value.sum / day.value.count)));
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Average {
    sum: u64,
    count: u64,
}

impl Aggregate<(u64, u64)> for Average {
    const ANY_ORDER: bool = true;

    fn add(&mut self, &(_, price): &(u64, u64)) {
        self.merge(Self { sum: price, count: 1 });
    }

    fn merge(&mut self, other: Self) {
        self.sum += other.sum;
        self.count += other.count;
    }
}

/// q9: each auction with its winning bid.
pub fn winning_bids(folders: &Folders) {
    #[derive(Clone, Serialize, Deserialize)]
    struct Row {
        kind: Kind,
        time: Timestamp,
        person: u64,
        #[serde(default)]
        auction: u64,
        #[serde(default)]
        price: u64,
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

    let (lots, offers) = split(folders.read_timed(|row: &Row| row.time), |row| {
        let Row { kind, time, person, auction, price, category, expires, reserve, name, description, extra } = row;
        match kind {
            Kind::Auction => {
                let (id, item, initial_bid, seller) = (auction, name, price, person);
                let details =
                    Auction { id, item, description, initial_bid, reserve, time, expires, seller, category, extra };
                Side::Left(Lot { auction, opens: time, expires, details })
            }
            Kind::Bid => Side::Right(Offer { auction, price, time, details: (person, extra) }),
            Kind::Person => Side::Neither,
        }
    });
    folders.write(winners(lots, offers).map(|(auction, offer)| {
        let Auction { id, item, description, initial_bid, reserve, time, expires, seller, category, extra } = auction;
        let (bidder, bid_extra) = offer.details;
        (
            id,
            item,
            description,
            initial_bid,
            reserve,
            time,
            expires,
            seller,
            category,
            extra,
            offer.auction,
            bidder,
            offer.price,
            offer.time,
            bid_extra,
        )
    }));
}

/// An auction, with what the query wants to know of it.
#[derive(Clone, Serialize, Deserialize)]
struct Lot<A> {
    auction: u64,
    opens: Timestamp,
    expires: Timestamp,
    details: A,
}

/// A bid, with what the query wants to know of it.
#[derive(Clone, Serialize, Deserialize)]
struct Offer<B> {
    auction: u64,
    price: u64,
    time: Timestamp,
    details: B,
}

impl<B: Ord> Offer<B> {
    fn rank(&self) -> (u64, Reverse<Timestamp>, &B) {
        (self.price, Reverse(self.time), &self.details)
    }
}

/// As each auction expires, the highest offer that was made while it was open.
fn winners<A: Record, B: Record + Ord>(lots: Stream<Lot<A>>, offers: Stream<Offer<B>>) -> Stream<(A, Offer<B>)> {
    lots.key_by(|lot| lot.auction)
        .connect(&offers.key_by(|offer| offer.auction))
        .process(|states| Auctioneer {
            terms: states.value("terms"),
            details: states.value("details"),
            best: states.value("best"),
            early: states.list("early"),
        })
        .id("winners")
}

/// All that it takes to turn an offer down, so that most offers touch no other state.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Terms {
    opens: Timestamp,
    expires: Timestamp,
    price: u64,
}

struct Auctioneer<A, B> {
    terms: ValueState<Terms>,
    details: ValueState<A>,
    best: ValueState<Offer<B>>,
    /// The offers that came before their auction, or after it was closed.
    early: ListState<Offer<B>>,
}

impl<A: Record, B: Record + Ord> Auctioneer<A, B> {
    fn consider(&mut self, terms: &mut Terms, offer: Offer<B>) {
        if !(terms.opens..=terms.expires).contains(&offer.time) || offer.price < terms.price {
            return;
        }
        if offer.price > terms.price || self.best.get().is_none_or(|best| offer.rank() > best.rank()) {
            terms.price = offer.price;
            self.terms.set(*terms);
            self.best.set(offer);
        }
    }
}

impl<A: Record, B: Record + Ord> KeyedCoProcess for Auctioneer<A, B> {
    type Key = u64;
    type Left = Lot<A>;
    type Right = Offer<B>;
    type Out = (A, Offer<B>);

    fn on_left(&mut self, lot: Lot<A>, context: &KeyedContext<u64, Self::Out>) {
        let mut terms = Terms { opens: lot.opens, expires: lot.expires, price: 0 };
        self.terms.set(terms);
        self.details.set(lot.details);
        context.set_timer(Timer::Event(lot.expires));
        for offer in self.early.iter().collect::<Vec<_>>() {
            self.consider(&mut terms, offer);
        }
        self.early.clear();
    }

    fn on_right(&mut self, offer: Offer<B>, context: &KeyedContext<u64, Self::Out>) {
        if let Some(mut terms) = self.terms.get() {
            return self.consider(&mut terms, offer);
        }
        // The offers of one second share a timer.
        context.set_timer(Timer::Event(Timestamp::from_millis((offer.time.millis() / 1000 + 1) * 1000)));
        self.early.push(offer);
    }

    fn on_timer(&mut self, timer: Timer, context: &KeyedContext<u64, Self::Out>) {
        match self.terms.get() {
            Some(terms) if timer.time() < terms.expires => {}
            Some(_) => {
                self.terms.clear();
                if let Some(sale) = self.details.take().zip(self.best.take()) {
                    context.emit(sale);
                }
            }
            None => {
                // An auction that is yet to come opens after this time.
                let later: Vec<_> = self.early.iter().filter(|offer| offer.time >= timer.time()).collect();
                self.early.clear();
                later.into_iter().for_each(|offer| self.early.push(offer));
            }
        }
    }
}

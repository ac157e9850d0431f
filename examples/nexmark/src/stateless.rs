//! The queries that look at one bid at a time.

use serde::{Deserialize, Serialize};

use crate::events::{Folders, Kind, ShortBid};

/// q0: every bid.
pub fn pass_through(folders: &Folders) {
    folders.write(folders.read().filter_map(|ShortBid { kind, auction, bidder, price, time, extra }| {
        (kind == Kind::Bid).then_some((auction, bidder, price, time, extra))
    }));
}

/// q1: every bid, with its price in euros.
pub fn currency_conversion(folders: &Folders) {
    folders.write(folders.read().filter_map(|ShortBid { kind, auction, bidder, price, time, extra }| {
        // Dividing last gives the float that prints as the exact decimal.
        let euros = (price * 908) as f64 / 1000.0;
        (kind == Kind::Bid).then_some((auction, bidder, euros, time, extra))
    }));
}

/// q2: the prices bid at one auction in 123.
pub fn selection(folders: &Folders) {
    #[derive(Clone, Serialize, Deserialize)]
    struct Row {
        kind: Kind,
        #[serde(default)]
        auction: u64,
        #[serde(default)]
        price: u64,
    }

    folders.write(folders.read().filter_map(|Row { kind, auction, price }| {
        (kind == Kind::Bid && auction.is_multiple_of(123)).then_some((auction, price))
    }));
}

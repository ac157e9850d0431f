//! Nexmark's events, with the proportions, hot keys and sizes of the standard generator's defaults.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tidemill::{Files, Next, Print, Source};

use crate::events::{Folders, Kind};

/// The files take turns at the rounds, so each spans the whole time and has an equal share of every kind.
const FILES: u32 = 2;
/// A round is one person, three auctions and 46 bids.
const ROUND: u64 = 50;
const AUCTIONS_A_ROUND: u64 = 3;
/// 2015-07-14T23:59:50Z, so that even a short run sees a day end.
const START_MILLIS: u64 = 1_436_918_390_000;

const FIRST_ID: u64 = 1000;
const OPEN_AUCTIONS: u64 = 100;
const ACTIVE_PEOPLE: u64 = 1000;
/// An event may name one of this many people or auctions that are yet to come.
const LEAD: u64 = 10;
/// The hot person or auction changes after this many new ones.
const HOT_SPAN: u64 = 100;

const HOT_CHANNELS: [&str; 4] = ["Google", "Facebook", "Baidu", "Apple"];
const OTHER_CHANNELS: usize = 10_000;
const STATES: [&str; 6] = ["AZ", "CA", "ID", "OR", "WA", "WY"];
const CITIES: [&str; 8] =
    ["Phoenix", "Los Angeles", "San Francisco", "Boise", "Portland", "Bend", "Seattle", "Cheyenne"];

pub fn write(folders: &Folders, events: u64, events_per_second: u64, seed: u64) {
    let generator = Generator { events, events_per_second, seed, text: None };
    let events = folders.env.parallelism(FILES).source(generator).id("generator");
    match &folders.output {
        Some(folder) => events.write(Files::csv(folder).header(true)).id("events"),
        None => events.write(Print::csv().header(true)).id("events"),
    };
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Event {
    kind: Kind,
    time: u64,
    /// A person's own id, an auction's seller or a bid's bidder.
    person: u64,
    auction: Option<u64>,
    /// An auction's initial bid, or a bid's price.
    price: Option<u64>,
    channel: String,
    url: String,
    category: Option<u64>,
    expires: Option<u64>,
    reserve: Option<u64>,
    /// Of a person, or of an auction's item.
    name: String,
    description: String,
    city: String,
    state: String,
    email: String,
    credit_card: String,
    /// Pads a person to about 200 bytes, an auction to 500, and a bid without its channel and URL to 100.
    extra: String,
}

struct Generator {
    events: u64,
    events_per_second: u64,
    seed: u64,
    /// Made on first use, since planning the job does not need it.
    text: Option<Text>,
}

impl Source for Generator {
    type Out = Event;
    type Split = Range<u64>;

    fn splits(&self) -> Vec<Self::Split> {
        (0..u64::from(FILES)).map(|file| file * ROUND..self.events).collect()
    }

    fn next(&mut self, numbers: &mut Self::Split) -> Next<Event> {
        let Some(number) = numbers.next() else { return Next::End };
        if numbers.start.is_multiple_of(ROUND) {
            numbers.start += u64::from(FILES - 1) * ROUND;
        }
        let text = self.text.get_or_insert_with(|| Text::new(&mut Random(self.seed)));
        let random = &mut Random(Random(Random(self.seed).next() ^ number).next());
        let (round, millis_for) = (number / ROUND, |events: u64| events * 1000 / self.events_per_second);
        let time = START_MILLIS + millis_for(number);
        Next::Record(match number % ROUND {
            0 => person(round, time, text, random),
            place @ 1..=AUCTIONS_A_ROUND => {
                let mean_length = millis_for(OPEN_AUCTIONS * ROUND / AUCTIONS_A_ROUND);
                let expires = time + 1 + random.below((2 * mean_length).max(1));
                auction(round, round * AUCTIONS_A_ROUND + place - 1, time..expires, text, random)
            }
            _ => bid(round, time, text, random),
        })
    }
}

fn person(round: u64, time: u64, text: &Text, random: &mut Random) -> Event {
    let name = format!("{} {}", text.letters(4..7, random), text.letters(5..8, random));
    let email = format!("{}@{}.example", text.letters(3..7, random), text.letters(3..5, random));
    let credit_card = [(); 4].map(|()| format!("{:04}", random.below(10_000))).join(" ");
    let (city, state) = (random.pick(&CITIES).to_string(), random.pick(&STATES).to_string());
    let extra = text.padding(200 - 8 - name.len() - email.len() - credit_card.len() - city.len() - state.len(), random);
    let person = FIRST_ID + round;
    Event { kind: Kind::Person, time, person, name, email, credit_card, city, state, extra, ..Event::default() }
}

fn auction(round: u64, number: u64, open: Range<u64>, text: &Text, random: &mut Random) -> Event {
    let seller = if random.below(4) > 0 { round / HOT_SPAN * HOT_SPAN } else { active_person(round, random) };
    let (name, description) = (text.letters(3..20, random), text.letters(3..100, random));
    let initial_bid = price(random);
    Event {
        kind: Kind::Auction,
        time: open.start,
        person: FIRST_ID + seller,
        auction: Some(FIRST_ID + number),
        price: Some(initial_bid),
        category: Some(10 + random.below(5)),
        expires: Some(open.end),
        reserve: Some(initial_bid + price(random)),
        extra: text.padding(500 - 48 - name.len() - description.len(), random),
        name,
        description,
        ..Event::default()
    }
}

fn bid(round: u64, time: u64, text: &Text, random: &mut Random) -> Event {
    let latest = (round + 1) * AUCTIONS_A_ROUND - 1;
    let auction = if random.below(2) > 0 {
        latest / HOT_SPAN * HOT_SPAN
    } else {
        random.within(latest.saturating_sub(OPEN_AUCTIONS)..latest + 1 + LEAD)
    };
    let bidder = if random.below(4) > 0 { round / HOT_SPAN * HOT_SPAN + 1 } else { active_person(round, random) };
    let (hot, others) = text.channels.split_at(HOT_CHANNELS.len());
    let channels = if random.below(2) > 0 { hot } else { others };
    let (channel, url) = random.pick(channels).clone();
    Event {
        kind: Kind::Bid,
        time,
        person: FIRST_ID + bidder,
        auction: Some(FIRST_ID + auction),
        price: Some(price(random)),
        channel,
        url,
        extra: text.padding(100 - 32, random),
        ..Event::default()
    }
}

fn active_person(round: u64, random: &mut Random) -> u64 {
    random.within((round + 1).saturating_sub(ACTIVE_PEOPLE)..round + 1 + LEAD)
}

/// From 100 to 100 million, with each power of ten as likely as the next.
fn price(random: &mut Random) -> u64 {
    let fraction = random.below(1 << 32) as f64 / (1_u64 << 32) as f64;
    (100.0 * 10_f64.powf(6.0 * fraction)).round() as u64
}

struct Text {
    /// Every string is a slice of this.
    pool: String,
    /// Each with its URL. The hot ones come first.
    channels: Vec<(String, String)>,
}

impl Text {
    fn new(random: &mut Random) -> Self {
        let pool = (0..1 << 20).map(|_| char::from(b'a' + random.below(26) as u8)).collect();
        let mut text = Self { pool, channels: Vec::new() };
        for number in 0..HOT_CHANNELS.len() + OTHER_CHANNELS {
            let path = [(); 3].map(|()| text.letters(3..5, random)).join("/");
            let url = format!("https://www.example.com/{path}/item.htm?query=1");
            text.channels.push(match HOT_CHANNELS.get(number) {
                Some(&hot) => (hot.to_owned(), url),
                None => {
                    let channel = format!("channel-{}", number - HOT_CHANNELS.len());
                    (channel, format!("{url}&channel_id={}", random.below(1 << 31)))
                }
            });
        }
        text
    }

    fn letters(&self, lengths: Range<u64>, random: &mut Random) -> String {
        let length = random.within(lengths) as usize;
        let start = random.below((self.pool.len() - length) as u64) as usize;
        self.pool[start..start + length].to_owned()
    }

    fn padding(&self, mean_length: usize, random: &mut Random) -> String {
        let mean = mean_length as u64;
        self.letters(mean - mean / 5..mean + mean / 5 + 1, random)
    }
}

/// SplitMix64. Each event has its own, so that it depends only on the seed and its number.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// `bound` is at most 2^32.
    fn below(&mut self, bound: u64) -> u64 {
        ((self.next() >> 32) * bound) >> 32
    }

    fn within(&mut self, range: Range<u64>) -> u64 {
        range.start + self.below(range.end - range.start)
    }

    fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len() as u64) as usize]
    }
}

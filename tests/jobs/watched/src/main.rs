//! A job to watch in the dashboard, with an argument for each way in which it can be unwell.

use std::hint::black_box;
use std::time::{Duration, SystemTime};

use clap::Parser;
use tidemill::{Counter, Env, Histogram, Next, Source, Timestamp, Tumbling, Watermarks};

const CUSTOMERS: u64 = 500;

static SCORED: Counter = Counter::new("scored");
static RISK: Histogram = Histogram::new("risk", &[10.0, 50.0, 90.0]);

/// Scores made-up orders, and adds up their risk by region
#[derive(Parser)]
struct Args {
    /// Orders a second, from each of two sources
    #[arg(long, default_value_t = 200.0)]
    rate: f64,
    /// How much to compute for each order
    #[arg(long, default_value_t = 0)]
    rounds: u64,
    /// How long to sleep for each order
    #[arg(long, default_value_t = 0)]
    sleep_millis: u64,
    /// One customer places all orders
    #[arg(long)]
    hot: bool,
    /// The split "kiosk" never has an order
    #[arg(long)]
    silent: bool,
    /// Panic with these words, at a split's 100th order
    #[arg(long)]
    fail: Option<String>,
    /// The name of the operator that scores. It also starts each line that is printed
    #[arg(long, default_value = "score risk")]
    label: String,
}

/// Its number in its split, and when it was placed.
type Order = (u64, Timestamp);

#[derive(Clone, Copy)]
struct Orders {
    channels: [&'static str; 2],
    rate: f64,
    has_silent_kiosk: bool,
}

impl Source for Orders {
    type Out = Order;
    type Split = (String, u64);

    fn splits(&self) -> Vec<Self::Split> {
        self.channels.iter().map(|&channel| (channel.into(), 0)).collect()
    }

    fn next(&mut self, (channel, placed): &mut Self::Split) -> Next<Order> {
        if self.has_silent_kiosk && channel == "kiosk" {
            return Next::Wait(Duration::from_secs(1).into());
        }
        *placed += 1;
        Next::Record((*placed, Timestamp::from_millis(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64)))
    }

    fn rate(&self) -> Option<f64> {
        Some(self.rate)
    }
}

#[inline(never)]
fn compare_with_history(order: u64, rounds: u64) -> u64 {
    (0..rounds).fold(order, |mixed, round| black_box(mixed.wrapping_mul(6364136223846793005) ^ round))
}

#[inline(never)]
fn check_address(order: u64, rounds: u64) -> u64 {
    (0..rounds).fold(order, |mixed, round| black_box(mixed.wrapping_mul(31).rotate_left(5) ^ round))
}

#[inline(never)]
fn validate(order: u64, fail: Option<&str>) {
    if let Some(words) = fail.filter(|_| order == 100) {
        panic!("{words}");
    }
}

#[inline(never)]
fn score(order: u64, args: &Args) -> u64 {
    validate(order, args.fail.as_deref());
    let risk = (compare_with_history(order, args.rounds) ^ check_address(order, args.rounds / 4)) % 100;
    if args.sleep_millis > 0 {
        std::thread::sleep(Duration::from_millis(args.sleep_millis));
    }
    SCORED.inc();
    RISK.observe(risk as f64);
    risk
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let (label, customers) = (args.label.clone(), if args.hot { 1 } else { CUSTOMERS });
    let orders = |name: &str, channels| {
        let placed =
            env.source(Orders { channels, rate: args.rate, has_silent_kiosk: args.silent }).name(name).id(name);
        placed.event_time(|order| order.1, Watermarks::lag(Duration::from_secs(1))).id(format!("{name} time"))
    };
    orders("online orders", ["web", "app"])
        .union(&orders("shop orders", ["till", "kiosk"]))
        .key_by(move |order| order.0 % customers)
        .reduce(|last, next| *last = next)
        .name("by customer")
        .id("by-customer")
        .map(move |(order, _)| (order % 8, score(order, &args)))
        .name(&label)
        .key_by(|&(region, _)| region)
        .window(Tumbling::of(Duration::from_secs(1)))
        .reduce(|total, (_, risk)| total.1 += risk)
        .name("risk by region")
        .id("risk-by-region")
        .map(move |window| format!("{label}: region {} has {}", window.key, window.value.1))
        .name("format")
        .print();
}

//! Checks each account's card payments against rules that arrive on a second stream.

use std::time::Duration;

use clap::Parser;
use serde::{Deserialize, Serialize};
use tidemill::{
    BroadcastContext, BroadcastProcess, BroadcastState, Env, Files, KeyedContext, ListState, Print, Timestamp, Ttl,
    Watermarks,
};

/// Alerts when an account spends too much too fast: account,at,rule,payments,cents
#[derive(Parser)]
struct Args {
    /// A CSV file of transactions, in the order of their times
    #[arg(long, default_value = "examples/fraud/data/transactions.csv")]
    input: String,
    /// A CSV file or pipe of rules. A rule replaces an earlier one of its name
    #[arg(long, default_value = "examples/fraud/data/rules.csv")]
    rules: String,
    /// A folder for the alerts, which are otherwise printed
    #[arg(long)]
    output: Option<String>,
    /// The most transactions to read a second
    #[arg(long)]
    rate: Option<f64>,
}

/// How long a payment is remembered, and so the furthest that a rule can look back.
const HISTORY: Duration = Duration::from_hours(24);

#[derive(Clone, Serialize, Deserialize)]
struct Transaction {
    at: Timestamp,
    account: String,
    category: String,
    cents: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Rule {
    name: String,
    /// Without one, all payments count.
    category: Option<String>,
    minutes: u32,
    max_cents: i64,
    /// Marks the last of the initial rules. Transactions wait for it.
    ready: bool,
}

impl Rule {
    fn covers(&self, payment: &Transaction) -> bool {
        self.category.as_ref().is_none_or(|category| *category == payment.category)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Alert {
    account: String,
    at: Timestamp,
    rule: String,
    payments: usize,
    cents: i64,
}

struct Detector {
    rules: BroadcastState<String, Rule>,
    recent: ListState<Transaction>,
}

impl BroadcastProcess for Detector {
    type Key = String;
    type In = Transaction;
    type Broadcast = Rule;
    type Out = Alert;

    fn on_broadcast(&mut self, rule: Rule, context: &BroadcastContext<Alert>) {
        if rule.ready {
            context.ready();
        }
        self.rules.insert(rule.name.clone(), rule);
    }

    fn on_record(&mut self, payment: Transaction, context: &KeyedContext<String, Alert>) {
        self.recent.push(payment.clone());
        let recent: Vec<_> = self.recent.iter().collect();
        for rule in self.rules.entries().values().filter(|rule| rule.covers(&payment)) {
            let since = payment.at - Duration::from_mins(rule.minutes.into()).min(HISTORY);
            let counted = recent.iter().filter(|each| each.at > since && rule.covers(each));
            let cents = counted.clone().map(|each| each.cents).sum();
            // Only the payment that crosses the limit raises an alert.
            if cents > rule.max_cents && cents - payment.cents <= rule.max_cents {
                let (account, rule) = (payment.account.clone(), rule.name.clone());
                context.emit(Alert { account, at: payment.at, rule, payments: counted.count(), cents });
            }
        }
    }
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    // One reader for each, since the order of the rules and of an account's payments matters.
    let rules = env.read(Files::csv::<Rule>(args.rules)).id("rules").parallelism(1);
    let alerts = env
        .read(Files::csv::<Transaction>(args.input).rate(args.rate))
        .id("transactions")
        .parallelism(1)
        .event_time(|payment| payment.at, Watermarks::lag(Duration::ZERO))
        .key_by(|payment| payment.account.clone())
        .connect_broadcast(&rules)
        .wait_until_ready()
        .process(|states| Detector {
            rules: states.broadcast("rules"),
            recent: states.with_ttl(Ttl::event_time(HISTORY)).list("recent"),
        })
        .id("detector");

    match args.output {
        Some(output) => alerts.write(Files::csv(output)).id("alerts"),
        None => alerts.write(Print::csv()).id("alerts"),
    };
}

//! The Nexmark queries, over the people, auctions and bids of an auction site. README.md defines each.

mod auctions;
mod events;
mod generate;
mod joins;
mod rankings;
mod reports;
mod stateless;
mod windows;

use clap::{Parser, ValueEnum};
use tidemill::Env;

use events::Folders;

/// Runs one Nexmark query, or writes the events that the queries read
#[derive(Parser)]
struct Args {
    /// The query to run
    #[arg(long, required_unless_present = "generate", requires = "input")]
    query: Option<Query>,
    /// The folder of events that the query reads
    #[arg(long)]
    input: Option<String>,
    /// A folder for the CSV files. Without it, the rows are printed
    #[arg(long)]
    output: Option<String>,
    /// Writes this many events instead of running a query
    #[arg(long, value_name = "EVENTS", conflicts_with = "query")]
    generate: Option<u64>,
    /// How many generated events make a second of event time
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..))]
    events_per_second: u64,
    /// The same seed gives the same events
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Query {
    Q0,
    Q1,
    Q2,
    Q3,
    Q4,
    Q5,
    Q7,
    Q8,
    Q9,
    Q11,
    Q15,
    Q16,
    Q17,
    Q18,
    Q19,
    Q20,
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let folders = Folders { env, input: args.input.unwrap_or_default(), output: args.output };
    let Some(query) = args.query else {
        return generate::write(&folders, args.generate.unwrap_or_default(), args.events_per_second, args.seed);
    };
    match query {
        Query::Q0 => stateless::pass_through(&folders),
        Query::Q1 => stateless::currency_conversion(&folders),
        Query::Q2 => stateless::selection(&folders),
        Query::Q3 => joins::local_items(&folders),
        Query::Q4 => auctions::average_price_by_category(&folders),
        Query::Q5 => windows::hot_items(&folders),
        Query::Q7 => windows::highest_bids(&folders),
        Query::Q8 => windows::new_sellers(&folders),
        Query::Q9 => auctions::winning_bids(&folders),
        Query::Q11 => windows::sessions(&folders),
        Query::Q15 => reports::bidding(&folders),
        Query::Q16 => reports::channels(&folders),
        Query::Q17 => reports::auctions(&folders),
        Query::Q18 => rankings::last_bids(&folders),
        Query::Q19 => rankings::top_ten(&folders),
        Query::Q20 => joins::bids_with_auctions(&folders),
    }
}

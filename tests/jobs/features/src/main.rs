//! Small jobs for the parts of the Rust SDK that the conformance scenarios do not reach. Each prints its results.

mod faults;
mod state;
mod streams;
mod time;
mod types;

use clap::Parser;
use tidemill::Env;

#[derive(Parser)]
struct Args {
    case: String,
}

#[tidemill::main]
fn main(env: &Env, args: Args) -> Result<(), String> {
    match args.case.as_str() {
        "streams" => streams::operators(env),
        "hooks" => streams::hooks(env),
        "two-jobs" => streams::two_jobs(env),
        "end-of-input" => streams::end_of_input(env),
        "large-partials" => streams::large_partials(env),
        "collections" => state::collections(env),
        "ttl" => state::ttl(env),
        "broadcast-end" => state::broadcast(env, false),
        "broadcast-ready" => state::broadcast(env, true),
        "processing-timers" => time::processing_timers(env),
        "idle-split" => time::idle_split(env),
        "max-ahead" => time::max_ahead(env),
        "large-window" => time::large_window(env),
        "late-join-rows" => time::late_join_rows(env),
        "awkward-types" => types::awkward(env),
        "typed-source" => types::typed_source(env),
        "unstable-plan" => faults::unstable_plan(env),
        "panic-downstream" => faults::panic(env, false),
        "panic-after-emitting" => faults::panic(env, true),
        "unknown-side-output" => faults::unknown_side_output(env),
        "impossible-allocation" => faults::impossible_allocation(env),
        "flood" => faults::flood(env),
        other => return Err(format!("there is no case '{other}'")),
    }
    Ok(())
}

//! `tidemill inspect`: what a checkpoint or savepoint holds. See docs/state.md.

mod dump;
mod entries;
mod keys;
mod listing;

use anyhow::{Result, ensure};
use clap::Args;
use tidemill_snapshot::Snapshot;

use crate::args::ConfigArgs;
use crate::job;

#[derive(Args)]
pub struct InspectArgs {
    /// A savepoint, a checkpoint, or a checkpoint folder, whose latest is taken
    path: String,
    /// Print the list as JSON
    #[arg(long, conflicts_with = "dump")]
    json: bool,
    /// Print all state as JSON Lines
    #[arg(long)]
    dump: bool,
    /// Only the operator with this id
    #[arg(long, value_name = "ID")]
    operator: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
}

pub fn inspect(args: &InspectArgs) -> Result<()> {
    let runtime = job::runtime()?;
    let mut snapshot = Snapshot::find(&args.config.load()?.storage(runtime.handle()), &args.path)?;
    if let Some(id) = &args.operator {
        let ids: Vec<_> = snapshot.metadata.operators.iter().map(|operator| operator.id.as_str()).collect();
        ensure!(
            ids.contains(&id.as_str()),
            "{} has no operator '{id}'. It has: {}",
            snapshot.location(),
            ids.join(", ")
        );
        snapshot.metadata.operators.retain(|operator| operator.id == *id);
    }
    if args.dump { dump::print(&snapshot) } else { listing::print(&snapshot, args.json) }
}

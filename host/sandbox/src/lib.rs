//! Compiles jobs and runs them within their limits. No other crate sees wasmtime.

mod bindings;
mod compile;
mod console;
mod engine;
mod files;
mod guest;
mod imports;
mod limits;
mod main_function;
mod package;
mod profile;
mod structures;
mod verdict;
mod watchdog;

use std::time::Duration;

use tidemill_budget::OverBudget;

pub use compile::{Compiler, compile_in_this_process};
pub use console::{Console, Stream};
pub use engine::check_address_space;
pub use guest::{Guest, Planned};
pub use imports::{ImportResult, Imports, Scan};
pub use package::{Limits, Package, PackageId, Sandbox};
pub use profile::{Profiler, Recording};
pub use watchdog::Interrupt;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The package cannot be run. The text names the cause and the remedy.
    #[error("{0}")]
    Package(String),
    /// `operator` is the one that the guest said was running.
    #[error("{message}")]
    Failed { operator: Option<u32>, message: String },
    #[error("{cause}")]
    OverBudget { operator: Option<u32>, cause: OverBudget },
    #[error(
        "the job's code {} for {limit:?} without finishing its batch or emitting anything. Look for {}. If it needs \
         that long, raise sandbox.call-timeout",
        if *.asleep { "slept" } else { "computed" },
        if *.asleep { "a wait that never ends" } else { "a loop without end" }
    )]
    Stalled { operator: Option<u32>, asleep: bool, limit: Duration },
    /// What one of the [`Imports`] returned.
    #[error("{0}")]
    Import(Box<dyn std::error::Error + Send + Sync>),
    #[error("the job was interrupted")]
    Interrupted,
    #[error("the job's main did not return within {0:?}. It should only describe the job, and leave work to operators")]
    MainTooSlow(Duration),
}

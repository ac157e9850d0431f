//! Compiles jobs and runs them within their limits. No other crate sees wasmtime.

mod bindings;
mod compile;
mod console;
mod files;
mod guest;
mod limits;
mod package;

use std::time::Duration;

use tidemill_budget::OverBudget;

pub use compile::{Compiler, compile_in_this_process};
pub use console::{Console, Stream};
pub use guest::{Guest, ImportResult, Imports, Interrupt, Planned, Scan};
pub use package::{Package, PackageId, Sandbox};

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
    /// What one of the [`Imports`] returned.
    #[error("{0}")]
    Import(Box<dyn std::error::Error + Send + Sync>),
    #[error("the job was interrupted")]
    Interrupted,
    #[error("the job's main did not return within {0:?}. It should only describe the job, and leave work to operators")]
    MainTooSlow(Duration),
}

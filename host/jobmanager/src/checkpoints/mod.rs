//! A job's snapshots in storage.

mod disposal;
mod keeper;
mod latest;
mod restore;
pub mod shelf;

pub use keeper::Keeper;
pub use latest::Latest;
pub use restore::Restore;

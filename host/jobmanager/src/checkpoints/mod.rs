//! A job's snapshots in storage.

mod disposal;
mod keeper;
mod restore;
pub mod shelf;

pub use keeper::Keeper;
pub use restore::Restore;

//! Channels between TaskManagers, over one connection a pair.
//!
//! A channel runs from an [`Outlet`] to an [`Inlet`]. A batch is sent only on the inlet's credit, so whatever arrives
//! has a place, the connection is always read, and a slow task holds up no channel but its own.
//!
//! Either end may open first. The inlet announces its credit and the outlet asks for it; whichever comes second is
//! heard. A frame for a channel that is not open here is skipped, so nothing is kept for an attempt that has ended or
//! has not begun.

mod channel;
mod connection;
mod link;
mod peers;
#[cfg(test)]
mod tests;
mod wire;

pub use channel::{Batch, COLUMNS, ChannelId, Inlet, MAX_BARRIER_BYTES, Message, Outlet, Owner, Receiver, Wanted};
pub use peers::Network;

//! The guest's side of the contract with the host: see docs/writing-an-sdk.md.

#[cfg(target_family = "wasm")]
mod allocator;
mod capacity;
pub mod combiner;
#[cfg(target_family = "wasm")]
mod component;
pub mod frame;
#[cfg(any(test, target_family = "wasm"))]
mod heap;
#[cfg(not(target_family = "wasm"))]
#[path = "no_host.rs"]
pub mod host;
pub mod input;
pub mod output;
mod partials;
pub mod report;
pub mod task;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[cfg(target_family = "wasm")]
pub use component::host;

use input::{Input, Step};

/// The watermark that an operator sees, or that an edge's records carry.
pub type Clock = Rc<Cell<i64>>;

/// The part of an operator that runs in the guest.
pub trait Operator {
    /// Runs a step, at the head of a chain.
    fn step(&mut self, step: Step, input: &Input);

    /// Comes before the head's first step in a call.
    fn begin_call(&mut self, _input: &Input) {}

    /// Comes after the head's last step in a call.
    fn end_call(&mut self) {}

    fn restore(&mut self, _state: u8, _element: &[u8]) {}

    fn checkpoint(&mut self, _id: u64) {}

    fn commit(&mut self, _id: u64) {}

    fn end(&mut self) {}
}

const NO_OPERATOR: u32 = u32::MAX;

// An instance has one thread, so these are plain statics.
thread_local! {
    /// The host may read it at any moment. It is atomic so that the compiler leaves out no store to it.
    static RUNNING: AtomicU32 = const { AtomicU32::new(NO_OPERATOR) };
    static LIVE_BYTES: Cell<usize> = const { Cell::new(0) };
    static HELD_BYTES: Cell<usize> = const { Cell::new(0) };
    static CALLS: Cell<u64> = const { Cell::new(0) };
}

/// Runs `work` with failures laid at this operator's door.
#[inline(always)]
pub fn run_as(operator: u32, work: impl FnOnce()) {
    let caller = RUNNING.with(|running| running.load(Relaxed));
    RUNNING.with(|running| running.store(operator, Relaxed));
    work();
    RUNNING.with(|running| running.store(caller, Relaxed));
}

#[inline]
pub fn live_bytes() -> usize {
    LIVE_BYTES.get()
}

/// How much the changes to one state may take while they are held back.
#[inline]
pub fn held_bytes() -> usize {
    HELD_BYTES.get()
}

/// How many times the host has called.
#[inline]
pub fn calls() -> u64 {
    CALLS.get()
}

/// Fails the task. Allocates nothing.
#[cold]
pub fn fail(message: &str) -> ! {
    host::fail(Some(RUNNING.with(|running| running.load(Relaxed))).filter(|&it| it != NO_OPERATOR), message)
}

#[cold]
pub fn unexpected(step: Step) -> ! {
    fail(&format!("the host sent step {} to an operator that does not take it", step.op))
}

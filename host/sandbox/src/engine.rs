//! wasmtime's settings, and the address space that they need.

use std::num::NonZero;

use rustix::process::{Resource, getrlimit};
use tidemill_budget::huge_pages;
use wasmtime::{Config, Engine};

use crate::Error;
use crate::profile::MAX_FRAMES;

/// The most native stack that a guest's calls can take.
pub(crate) const GUEST_STACK: usize = 512 << 10;
/// The address space that wasmtime reserves for a memory, unless that is restricted.
const RESERVATION: usize = 4 << 30;
const SMALL_MEMORY: usize = 14 << 20;
/// In a restricted address space, the room after each memory. A memory that outgrows it is moved.
const ROOM_TO_GROW: u64 = 32 << 20;
/// That room and two stacks, for a job of eight tasks to a slot.
const SPACE_A_SLOT: u64 = 8 * (ROOM_TO_GROW + (4 << 20));
/// The program, compiled jobs and a `main`.
const SPACE_A_PROCESS: u64 = 1 << 30;
/// glibc's allocator reserves up to eight arenas of 64 MiB.
const SPACE_A_CORE: u64 = 512 << 20;

/// The compiler's process inherits the limit, and so comes to the same settings.
pub(crate) fn new() -> Result<Engine, Error> {
    let mut config = Config::new();
    // Nothing unwinds through a guest, and registering its tables slows each load.
    config.epoch_interruption(true).native_unwind_info(cfg!(windows)).max_wasm_stack(GUEST_STACK);
    config.wasm_backtrace_max_frames(NonZero::new(MAX_FRAMES));
    if address_space().is_some() {
        // Checking each access is slower, but spares reserving 4 GiB for every memory.
        config.memory_reservation(0).memory_guard_size(64 << 10).memory_reservation_for_growth(ROOM_TO_GROW);
    }
    Engine::new(&config).map_err(|error| Error::Package(format!("this machine cannot run WebAssembly: {error:#}")))
}

/// Has what a memory grows by, once it is large, backed by huge pages. It has at most `bytes`, and holds `address`.
pub(crate) fn prepare_to_grow(address: usize, bytes: usize) {
    if address_space().is_none() {
        // The memory starts no earlier than `bytes` before the address, and never moves.
        huge_pages::ask_for(address + SMALL_MEMORY..address + RESERVATION.saturating_sub(bytes));
    }
}

fn address_space() -> Option<u64> {
    getrlimit(Resource::As).current
}

/// Fails if the process may not map enough for all these slots to use their memory.
pub fn check_address_space(slots: usize, slot_memory: usize) -> Result<(), Error> {
    let Some(limit) = address_space() else { return Ok(()) };
    // A memory that is being moved is there twice.
    let each = (slot_memory as u64).saturating_mul(2).saturating_add(SPACE_A_SLOT);
    let needed = each.saturating_mul(slots as u64).saturating_add(SPACE_A_PROCESS + SPACE_A_CORE * cores() as u64);
    if needed <= limit {
        return Ok(());
    }
    Err(Error::Package(format!(
        "the address space is limited to {} MiB, and {slots} slots of {} MiB need {} MiB. Raise `ulimit -v`, or lower \
         taskmanager.numberOfTaskSlots or taskmanager.memory.managed.size",
        limit >> 20,
        slot_memory >> 20,
        needed >> 20
    )))
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

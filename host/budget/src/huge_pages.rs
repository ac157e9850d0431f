//! Asks Linux to back large stretches of memory with huge pages.
//!
//! State is looked up at random, and with small pages each look also misses the processor's table of addresses. Most
//! distributions give huge pages only to memory that asks. They cost up to 2 MiB each, so small jobs get none.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::Range;

const LEAST_BLOCK: usize = 4 << 20;
/// What the system's allocator may keep on either side of a block.
const MARGIN: usize = 16;

/// It is only advice: the contents stay as they are, and nothing comes of a failure.
pub fn ask_for(addresses: Range<usize>) {
    #[cfg(target_os = "linux")]
    {
        use rustix::mm::{Advice, madvise};
        let start = addresses.start - addresses.start % rustix::param::page_size();
        let pointer = std::ptr::without_provenance_mut(start);
        // SAFETY: this advice changes neither the contents nor the protection of any page.
        _ = unsafe { madvise(pointer, addresses.end.saturating_sub(start), Advice::LinuxHugepage) };
    }
    #[cfg(not(target_os = "linux"))]
    drop(addresses);
}

/// The system's allocator, which asks for them for its large blocks.
pub struct Allocator;

#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LEAST_BLOCK && !block.is_null() {
        // Advice for only a part of a mapping would split it, and it could then no longer grow in place.
        ask_for(block.addr() - MARGIN..block.addr() + size + MARGIN);
    }
    block
}

// SAFETY: each method is that of `System`, with the caller's own promises.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as stated for the impl.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as stated for the impl.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as stated for the impl.
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as stated for the impl.
        unsafe { System.dealloc(block, layout) }
    }
}

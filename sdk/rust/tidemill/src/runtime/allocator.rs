//! The job's allocator: counts live bytes, and fails the task when memory is refused.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::arch::wasm32::{memory_grow, memory_size};
use std::cell::UnsafeCell;
use std::ptr;

use dlmalloc::Dlmalloc;

use super::heap::Heap;
use super::{LIVE_BYTES, fail};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator(UnsafeCell::new(Heap::new(Dlmalloc::new_with_allocator(Memory))));

/// About what is lost with each block.
const OVERHEAD: usize = 8;
const PAGE: usize = 64 << 10;
/// Beyond this many pages the memory grows by whole huge pages, or the host could not give it any.
const SMALL_MEMORY: usize = (16 << 20) / PAGE;
const HUGE_PAGE: usize = (2 << 20) / PAGE;
/// The last page is left out, since the address of its end would be 0.
const MAX_PAGES: usize = (1 << 16) - 1;

struct Allocator(UnsafeCell<Heap<Memory>>);

// SAFETY: an instance has one thread.
unsafe impl Sync for Allocator {}

fn granted(block: *mut u8) -> *mut u8 {
    if block.is_null() { fail("out of memory") } else { block }
}

#[inline(never)]
fn allocate(heap: &mut Heap<Memory>, layout: Layout) -> *mut u8 {
    granted(heap.allocate(layout))
}

// SAFETY: the heap keeps the promises, given the callers' own. It calls nothing that allocates, so it is never borrowed twice.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.set(LIVE_BYTES.get().wrapping_add(layout.size() + OVERHEAD));
        // SAFETY: as stated for the impl.
        let heap = unsafe { &mut *self.0.get() };
        heap.try_allocate(layout).unwrap_or_else(|| allocate(heap, layout))
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get().wrapping_sub(layout.size() + OVERHEAD));
        // SAFETY: as stated for the impl.
        unsafe { (*self.0.get()).free(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` makes a valid layout and that `block` is live with `layout`.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            if let Some(resized) = (*self.0.get()).resize(block, layout, wanted) {
                LIVE_BYTES.set(LIVE_BYTES.get().wrapping_sub(layout.size()).wrapping_add(size));
                return granted(resized);
            }
            let moved = self.alloc(wanted);
            ptr::copy_nonoverlapping(block, moved, layout.size().min(size));
            self.dealloc(block, layout);
            moved
        }
    }
}

/// The instance's memory, which only grows.
struct Memory;

// SAFETY: what `memory_grow` adds is zeroed, and belongs to whoever asked.
unsafe impl dlmalloc::Allocator for Memory {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let (start, needed) = (memory_size::<0>(), size.div_ceil(PAGE));
        let step = if start + needed > SMALL_MEMORY { HUGE_PAGE } else { 1 };
        let pages = (start + needed).next_multiple_of(step).min(MAX_PAGES).saturating_sub(start);
        match pages >= needed && memory_grow::<0>(pages) == start {
            true => (ptr::with_exposed_provenance_mut(start * PAGE), pages * PAGE, 0),
            false => (ptr::null_mut(), 0, 0),
        }
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        ptr::null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        PAGE
    }
}

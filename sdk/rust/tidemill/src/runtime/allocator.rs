//! The job's allocator: counts live bytes, recycles small blocks, and fails the task when memory is refused.
//!
//! Records are mostly short strings that live for one step, so a free list for each small size saves most calls
//! to the system's allocator. The lists are short, so that one size cannot hoard the memory of a budget.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

use super::{LIVE_BYTES, fail};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

struct Allocator;

/// Small blocks have a multiple of this size, and this alignment.
const GRAIN: usize = 8;
const CLASSES: usize = 16;
const MAX_FREE_BLOCKS: usize = 1024;
/// About what the system's allocator adds to each block.
const OVERHEAD: usize = 8;

/// Free blocks of one size. Each starts with the address of the next.
struct FreeList {
    first: Cell<*mut u8>,
    length: Cell<usize>,
}

thread_local! {
    static FREE: [FreeList; CLASSES] =
        const { [const { FreeList { first: Cell::new(ptr::null_mut()), length: Cell::new(0) } }; CLASSES] };
}

#[inline(always)]
fn class_of(layout: Layout) -> Option<usize> {
    let class = layout.size().wrapping_sub(1) / GRAIN;
    (class < CLASSES && layout.align() <= GRAIN).then_some(class)
}

/// What the system is asked for.
#[inline(always)]
fn rounded(layout: Layout) -> Layout {
    class_of(layout).and_then(|class| Layout::from_size_align((class + 1) * GRAIN, GRAIN).ok()).unwrap_or(layout)
}

fn granted(block: *mut u8) -> *mut u8 {
    if block.is_null() { fail("out of memory") } else { block }
}

#[inline(never)]
fn allocate_anew(layout: Layout) -> *mut u8 {
    // SAFETY: every layout that reaches this allocator has a size.
    granted(unsafe { System.alloc(rounded(layout)) })
}

// SAFETY: every block comes from `System` with the layout `rounded(layout)` and goes back with the same. A free list
// holds only unused blocks of its class, each large and aligned enough for a pointer.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.set(LIVE_BYTES.get().wrapping_add(layout.size() + OVERHEAD));
        FREE.with(|lists| match class_of(layout).map(|class| &lists[class]) {
            Some(list) if list.length.get() > 0 => {
                list.length.update(|length| length - 1);
                // SAFETY: the list is not empty, and `dealloc` wrote the link.
                list.first.replace(unsafe { list.first.get().cast::<*mut u8>().read() })
            }
            _ => allocate_anew(layout),
        })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get().wrapping_sub(layout.size() + OVERHEAD));
        FREE.with(|lists| match class_of(layout).map(|class| &lists[class]) {
            Some(list) if list.length.get() < MAX_FREE_BLOCKS => {
                list.length.update(|length| length + 1);
                // SAFETY: the caller has given up the block.
                unsafe { block.cast::<*mut u8>().write(list.first.replace(block)) }
            }
            // SAFETY: as stated for the impl.
            _ => unsafe { System.dealloc(block, rounded(layout)) },
        });
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` makes a valid layout and that `block` is live with `layout`.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            let classes = (class_of(layout), class_of(wanted));
            if classes.0 != classes.1 {
                let moved = self.alloc(wanted);
                ptr::copy_nonoverlapping(block, moved, layout.size().min(size));
                self.dealloc(block, layout);
                return moved;
            }
            LIVE_BYTES.set(LIVE_BYTES.get().wrapping_sub(layout.size()).wrapping_add(size));
            if classes.0.is_some() { block } else { granted(System.realloc(block, layout, size)) }
        }
    }
}

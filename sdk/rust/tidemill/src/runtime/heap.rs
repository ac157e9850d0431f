//! Keeps small blocks in pages of one size each, and leaves the rest to dlmalloc.
//!
//! Records are mostly short strings. Here taking or freeing one touches only it and its page's header, where dlmalloc
//! visits its neighbours, each a cache miss. An empty page goes back, so one size cannot hoard the memory of a budget.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::mem::MaybeUninit;
use std::ptr::{self, null_mut};

use dlmalloc::{Allocator, Dlmalloc};

const PAGE: usize = 8 << 10;
/// Leaves room for dlmalloc's own header, so that pages lie back to back.
const PAGE_BYTES: usize = PAGE - 2 * size_of::<usize>();
const HEADER: usize = size_of::<Page>().next_multiple_of(FINE);
/// Sizes rise by this, which is also the blocks' alignment, and from `FINE_UP_TO` on by `COARSE`.
const FINE: usize = 16;
const FINE_UP_TO: usize = 256;
const COARSE: usize = 64;
const LARGEST: usize = 512;
const CLASSES: usize = FINE_UP_TO / FINE + (LARGEST - FINE_UP_TO) / COARSE;

struct Page {
    /// Each free block starts with the address of the next.
    free: *mut u8,
    /// The blocks in use, and one more while it is its class's current page.
    used: usize,
    /// In the list of those that have room and are not current.
    previous: *mut Page,
    next: *mut Page,
}

#[derive(Clone, Copy)]
struct Class {
    current: *mut Page,
    with_room: *mut Page,
}

pub struct Heap<A> {
    classes: [Class; CLASSES],
    large: Dlmalloc<A>,
}

#[inline(always)]
fn class_of(layout: Layout) -> Option<usize> {
    let last = layout.size().wrapping_sub(1);
    let class = (last / FINE).min(FINE_UP_TO / FINE - FINE_UP_TO / COARSE + last / COARSE);
    (last < LARGEST && layout.align() <= FINE).then_some(class)
}

fn size_of_class(class: usize) -> usize {
    ((class + 1) * FINE).max(((class + 1) * COARSE + FINE_UP_TO).saturating_sub(FINE_UP_TO / FINE * COARSE))
}

/// Reads through a live page that has many free blocks. Following their links, each cache miss would wait for the last.
unsafe fn warm(page: *mut Page, size: usize) {
    // SAFETY: the caller's promise. Nothing is made of what is read, which may be uninitialised.
    unsafe {
        if (*page).used * size < PAGE / 4 * 3 {
            (0..PAGE_BYTES).step_by(64).for_each(|at| _ = page.cast::<MaybeUninit<u8>>().add(at).read_volatile());
        }
    }
}

/// Its methods have the conditions of those of `GlobalAlloc`, and give null when memory is refused.
impl<A: Allocator> Heap<A> {
    pub const fn new(large: Dlmalloc<A>) -> Self {
        Self { classes: [Class { current: null_mut(), with_room: null_mut() }; CLASSES], large }
    }

    /// Only if that is quick.
    #[inline(always)]
    pub fn try_allocate(&mut self, layout: Layout) -> Option<*mut u8> {
        // SAFETY: a current page is live, and each of its free blocks holds a link.
        unsafe {
            let page = self.classes.get(class_of(layout)?)?.current.as_mut().filter(|page| !page.free.is_null())?;
            let next = page.free.cast::<*mut u8>().read();
            page.used += 1;
            Some(std::mem::replace(&mut page.free, next))
        }
    }

    pub fn allocate(&mut self, layout: Layout) -> *mut u8 {
        let Some(class) = class_of(layout) else {
            // SAFETY: any size and any alignment of a layout may be asked for.
            return unsafe { self.large.c_memalign(layout.align(), layout.size()) };
        };
        self.try_allocate(layout).unwrap_or_else(|| {
            self.turn_page(class);
            self.try_allocate(layout).unwrap_or(null_mut())
        })
    }

    #[inline(always)]
    pub unsafe fn free(&mut self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up a block of this layout. If that is small, it lies in a live page of its class.
        unsafe {
            let Some(class) = class_of(layout) else { return self.free_large(block) };
            let page = block.map_addr(|address| address & !(PAGE - 1)).cast::<Page>();
            let next = ptr::replace(&raw mut (*page).free, block);
            block.cast::<*mut u8>().write(next);
            (*page).used -= 1;
            if next.is_null() | ((*page).used == 0) {
                self.refile(class, page);
            }
        }
    }

    /// `None` if the block must be moved to another kind of place.
    pub unsafe fn resize(&mut self, block: *mut u8, layout: Layout, wanted: Layout) -> Option<*mut u8> {
        match (class_of(layout), class_of(wanted)) {
            // SAFETY: the block is live, and dlmalloc gave it with this layout.
            (None, None) => Some(unsafe { self.large.realloc(block, layout.size(), layout.align(), wanted.size()) }),
            (class, other) => (class == other).then_some(block),
        }
    }

    #[inline(never)]
    unsafe fn free_large(&mut self, block: *mut u8) {
        // SAFETY: the caller gives up a block of dlmalloc's.
        unsafe { self.large.c_free(block) }
    }

    /// Replaces a current page that is full, which is in no list until one of its blocks is freed.
    fn turn_page(&mut self, class: usize) {
        // SAFETY: the pages of a class are live.
        unsafe {
            if let Some(full) = self.classes[class].current.as_mut() {
                full.used -= 1;
            }
            let page = match self.classes[class].with_room {
                none if none.is_null() => self.new_page(size_of_class(class)),
                page => {
                    warm(page, size_of_class(class));
                    self.unlink(class, page)
                }
            };
            if let Some(page) = page.as_mut() {
                page.used += 1;
            }
            self.classes[class].current = page;
        }
    }

    fn new_page(&mut self, size: usize) -> *mut Page {
        // SAFETY: all that is written lies in the `PAGE_BYTES` that dlmalloc has just given.
        unsafe {
            // Asked for an alignment, it looks only at stretches of twice the size, and so never at one page that was freed.
            let mut page = self.large.c_malloc(PAGE_BYTES);
            if !page.addr().is_multiple_of(PAGE) {
                self.large.c_free(page);
                page = self.large.c_memalign(PAGE, PAGE_BYTES);
            }
            if !page.is_null() {
                let blocks = (0..(PAGE_BYTES - HEADER) / size).rev().map(|place| page.add(HEADER + place * size));
                let free = blocks.fold(null_mut(), |next, block| (block.cast::<*mut u8>().write(next), block).1);
                page.cast::<Page>().write(Page { free, used: 0, previous: null_mut(), next: null_mut() });
            }
            page.cast()
        }
    }

    /// For a page that was full, or is now empty. It holds several blocks, so it cannot be both.
    #[inline(never)]
    unsafe fn refile(&mut self, class: usize, page: *mut Page) {
        // SAFETY: the caller names a live page of the class, and those in its list are live.
        unsafe {
            if (*page).used == 0 {
                let page = self.unlink(class, page);
                self.large.c_free(page.cast());
            } else if page != self.classes[class].current {
                let next = std::mem::replace(&mut self.classes[class].with_room, page);
                ((*page).previous, (*page).next) = (null_mut(), next);
                if let Some(next) = next.as_mut() {
                    next.previous = page;
                }
            }
        }
    }

    unsafe fn unlink(&mut self, class: usize, page: *mut Page) -> *mut Page {
        // SAFETY: the caller names a page in the class's list, all of which are live.
        unsafe {
            let Page { previous, next, .. } = *page;
            *previous.as_mut().map_or(&mut self.classes[class].with_room, |previous| &mut previous.next) = next;
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_has_the_least_class_that_holds_it() {
        for size in 1..=LARGEST {
            let class = class_of(Layout::from_size_align(size, 1).unwrap()).unwrap();
            assert!(class < CLASSES && size <= size_of_class(class), "{size}");
            assert!(class == 0 || size > size_of_class(class - 1), "{size}");
        }
    }

    #[test]
    fn blocks_are_aligned_never_overlap_and_leave_only_the_current_pages() {
        let (mut heap, mut random, mut live) = (Heap::new(Dlmalloc::new()), fastrand::Rng::with_seed(1), Vec::new());
        for round in 0..200_000_usize {
            if round < 120_000 && (live.is_empty() || random.u8(..10) < [8, 3][round / 20_000 % 2]) {
                let layout = Layout::from_size_align(random.usize(1..600), 1 << random.u8(..6)).unwrap();
                let block = heap.allocate(layout);
                assert!(!block.is_null() && block.addr().is_multiple_of(layout.align()));
                // SAFETY: the block has this size.
                unsafe { block.write_bytes(round as u8, layout.size()) };
                live.push((block, layout, round as u8));
            } else if !live.is_empty() {
                let (block, layout, mark) = live.swap_remove(random.usize(..live.len()));
                // SAFETY: the block is live, with this layout.
                unsafe {
                    assert!(std::slice::from_raw_parts(block, layout.size()).iter().all(|&byte| byte == mark));
                    heap.free(block, layout);
                }
            }
        }
        assert!(live.is_empty());
        // SAFETY: a current page is live.
        assert!(heap.classes.iter().all(|class| class.with_room.is_null() && unsafe { (*class.current).used } == 1));
    }
}

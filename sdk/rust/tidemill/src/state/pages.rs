//! Reads a range of a list or map from the host, a page at a time and from either end.

use std::collections::VecDeque;

use super::Handle;
use crate::runtime::frame::{self, Page};
use crate::runtime::host;

/// Pages start small, since many scans want only the first entry, and grow.
const FIRST_PAGE: u32 = 4;
const LARGEST_PAGE: u32 = 1024;

pub(super) struct Pages<'a, T> {
    handle: &'a Handle,
    cell: u32,
    /// The keys not yet fetched: from the first, up to but not including the second. Empty means no bound.
    unfetched: Option<[Vec<u8>; 2]>,
    page_size: u32,
    /// What has been fetched from each end, in the order of fetching.
    fetched: [VecDeque<T>; 2],
    decode: fn(&[u8], &[u8]) -> T,
}

/// The least key that sorts after this one.
pub(super) fn successor(mut key: Vec<u8>) -> Vec<u8> {
    key.push(0);
    key
}

impl<'a, T> Pages<'a, T> {
    /// The host must have been sent all changes to the state.
    #[track_caller]
    pub fn new(handle: &'a Handle, range: [Vec<u8>; 2], decode: fn(&[u8], &[u8]) -> T) -> Self {
        let (cell, fetched) = (handle.cell(), Default::default());
        Self { handle, cell, unfetched: Some(range), page_size: FIRST_PAGE, fetched, decode }
    }

    /// Only before any has been taken.
    pub fn has_any(&mut self) -> bool {
        self.fetch(false);
        !self.fetched[0].is_empty()
    }

    fn pop(&mut self, reverse: bool) -> Option<T> {
        let (near, far) = (usize::from(reverse), usize::from(!reverse));
        if self.fetched[near].is_empty() {
            self.fetch(reverse);
        }
        self.fetched[near].pop_front().or_else(|| self.fetched[far].pop_back())
    }

    fn fetch(&mut self, reverse: bool) {
        let Some([low, high]) = self.unfetched.take().filter(|[low, high]| high.is_empty() || low < high) else {
            return;
        };
        let mut range = Vec::with_capacity(32 + low.len() + high.len());
        frame::pack(&mut range, &mut [&mut low.clone(), &mut high.clone()]);
        let page = host::scan(self.cell, self.handle.place, range, reverse, self.page_size, self.handle.read_at());
        let Page { keys, values, more } = Page::of(&page);
        let entries = (0..keys.len()).map(|place| (self.decode)(keys.get(place), values.get(place)));
        self.fetched[usize::from(reverse)].extend(entries);
        self.page_size = (self.page_size * 4).min(LARGEST_PAGE);
        if more {
            let last = keys.get(keys.len() - 1).to_vec();
            self.unfetched = Some(if reverse { [low, last] } else { [successor(last), high] });
        }
    }
}

impl<T> Iterator for Pages<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.pop(false)
    }
}

impl<T> DoubleEndedIterator for Pages<'_, T> {
    fn next_back(&mut self) -> Option<T> {
        self.pop(true)
    }
}

//! Reads several runs as one.

use std::cmp::Ordering;

use super::{Cursor, Entry};
use crate::Result;

pub struct Merge<C> {
    /// Oldest first, and only those that have entries left.
    cursors: Vec<C>,
    /// The cursors that are on the current key, in rising order.
    current: Vec<usize>,
}

impl<C> Merge<C> {
    /// Where several have a key, the last one's entry counts.
    pub fn new(cursors: Vec<C>) -> Self {
        Self { current: (0..cursors.len()).collect(), cursors }
    }
}

impl<C: Cursor> Cursor for Merge<C> {
    fn advance(&mut self) -> Result<bool> {
        while let Some(index) = self.current.pop() {
            if !self.cursors[index].advance()? {
                self.cursors.remove(index);
            }
        }
        // There are few enough for a plain search to beat a heap.
        let mut least = None;
        for (index, cursor) in self.cursors.iter().enumerate() {
            let Entry { group, key, .. } = cursor.entry();
            match least.map_or(Ordering::Less, |least| (group, key).cmp(&least)) {
                Ordering::Less => {
                    least = Some((group, key));
                    self.current.clear();
                }
                Ordering::Equal => {}
                Ordering::Greater => continue,
            }
            self.current.push(index);
        }
        Ok(least.is_some())
    }

    #[inline]
    fn entry(&self) -> Entry<'_> {
        self.cursors[self.current[self.current.len() - 1]].entry()
    }
}

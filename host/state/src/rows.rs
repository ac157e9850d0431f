//! The rows that windows and joins buffer, ordered by time and then by arrival.
//!
//! A window's rows are a range of times. So a row is stored once however many windows hold it, and merging two
//! sessions moves nothing.

use std::ops::RangeInclusive;

use crate::layout::{self, Space};
use crate::small::Joined;
use crate::{Page, PageLimit, Result, Store};

#[derive(Debug, Default)]
pub struct Rows {
    stored_key: Vec<u8>,
}

/// What is left of a range of one key's rows.
#[derive(Clone, Debug)]
pub struct RowCursor {
    from: Joined,
    to: Joined,
    /// The length of what the stored keys share.
    shared: usize,
}

impl Rows {
    pub fn add(&mut self, store: &mut Store, key: &[u8], port: u8, time: i64, row: &[u8]) -> Result<()> {
        layout::start(&mut self.stored_key, Space::Row, key);
        self.stored_key.push(port);
        self.stored_key.extend_from_slice(&layout::ordered(time));
        self.stored_key.extend_from_slice(&store.next_in_sequence());
        store.insert(&self.stored_key, row)
    }

    /// The time of a row, given its key in a page.
    pub fn time(page_key: &[u8]) -> i64 {
        page_key.first_chunk().map_or(i64::MIN, |time| layout::from_ordered(*time))
    }
}

impl RowCursor {
    #[inline]
    pub fn new(key: &[u8], port: u8, times: RangeInclusive<i64>) -> Self {
        const AFTER_ANY_ARRIVAL: [u8; 9] = [u8::MAX; 9];
        let [high, low] = (key.len() as u16).to_be_bytes();
        let bound = |time: i64, arrival: &[u8]| {
            Joined::joined([&[Space::Row as u8, high, low], key, &[port], &layout::ordered(time), arrival])
        };
        let (from, to) = (bound(*times.start(), &[]), bound(*times.end(), &AFTER_ANY_ARRIVAL));
        Self { shared: from.len() - size_of::<i64>(), from, to }
    }

    pub fn next_page(&mut self, store: &Store, limit: PageLimit, page: &mut Page) -> Result<()> {
        page.clear();
        page.more = store.scan(&self.from, &self.to, false, |rest, row| page.push(rest, row, limit))?;
        if let Some(last) = page.keys.len().checked_sub(1) {
            self.from = Joined::joined([&self.from[..self.shared], page.keys.view().at(last), &[0]]);
        }
        Ok(())
    }

    pub fn delete(self, store: &mut Store) -> Result<()> {
        store.delete_where(&self.from, &self.to, &|_| true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(store: &Store, key: &[u8], times: RangeInclusive<i64>) -> Vec<(i64, u8)> {
        let (mut cursor, mut page, mut rows) = (RowCursor::new(key, 0, times), Page::default(), Vec::new());
        loop {
            cursor.next_page(store, PageLimit(2), &mut page).unwrap();
            rows.extend(page.keys.view().iter().zip(page.values.view().iter()).map(|(k, v)| (Rows::time(k), v[0])));
            if !page.more {
                return rows;
            }
        }
    }

    #[test]
    fn rows_come_by_time_then_arrival_and_leave_nothing_behind() {
        let (mut store, mut rows) = (Store::in_memory(), Rows::default());
        for (arrival, time) in [5, i64::MAX, -1, 5, i64::MIN].into_iter().enumerate() {
            rows.add(&mut store, b"a", 0, time, &[arrival as u8]).unwrap();
        }
        rows.add(&mut store, b"a\0", 0, 5, &[9]).unwrap();

        let all = i64::MIN..=i64::MAX;
        assert_eq!(read(&store, b"a", all.clone()), [(i64::MIN, 4), (-1, 2), (5, 0), (5, 3), (i64::MAX, 1)]);
        assert_eq!(read(&store, b"a", -1..=4), [(-1, 2)]);

        RowCursor::new(b"a", 0, all.clone()).delete(&mut store).unwrap();
        assert_eq!(read(&store, b"a\0", all.clone()), [(5, 9)]);
        RowCursor::new(b"a\0", 0, all).delete(&mut store).unwrap();
        assert_eq!(store.footprint(), 0);
    }
}

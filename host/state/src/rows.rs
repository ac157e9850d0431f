//! The rows that windows and joins buffer, ordered by time and then by arrival.
//!
//! A window's rows are a range of times. So a row is stored once however many windows hold it, and merging two
//! sessions moves nothing.

use std::ops::RangeInclusive;

use crate::layout::{self, Space};
use crate::{Page, PageLimit, Result, Store};

#[derive(Debug, Default)]
pub struct Rows {
    stored_key: Vec<u8>,
}

/// What is left of a range of one key's rows.
#[derive(Clone, Debug)]
pub struct RowCursor {
    from: Vec<u8>,
    to: Vec<u8>,
    /// The length of what the stored keys share.
    prefix: usize,
}

impl Rows {
    pub fn add(&mut self, store: &mut Store, key: &[u8], port: u8, time: i64, row: &[u8]) -> Result<()> {
        start(&mut self.stored_key, key, port, time);
        self.stored_key.extend_from_slice(&store.next_in_sequence());
        store.insert(&self.stored_key, row)
    }

    /// The time of a row, given its key in a page.
    pub fn time(page_key: &[u8]) -> i64 {
        page_key.first_chunk().map_or(i64::MIN, |time| layout::from_ordered(*time))
    }
}

impl RowCursor {
    pub fn new(key: &[u8], port: u8, times: RangeInclusive<i64>) -> Self {
        let (mut from, mut last) = (Vec::new(), Vec::new());
        start(&mut from, key, port, *times.start());
        start(&mut last, key, port, *times.end());
        Self { prefix: from.len() - size_of::<i64>(), from, to: layout::after(&last) }
    }

    pub fn next_page(&mut self, store: &Store, limit: PageLimit, page: &mut Page) -> Result<()> {
        page.clear();
        page.more = store.scan(&self.from, &self.to, false, |key, row| page.push(&key[self.prefix..], row, limit))?;
        if let Some(last) = page.keys.len().checked_sub(1) {
            self.from.truncate(self.prefix);
            self.from.extend_from_slice(page.keys.view().at(last));
            self.from.push(0);
        }
        Ok(())
    }

    pub fn delete(self, store: &mut Store) -> Result<()> {
        store.delete_where(&self.from, &self.to, &|_| true)
    }
}

fn start(stored_key: &mut Vec<u8>, key: &[u8], port: u8, time: i64) {
    layout::start(stored_key, Space::Row, key);
    stored_key.push(port);
    stored_key.extend_from_slice(&layout::ordered(time));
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

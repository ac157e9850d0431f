//! The frame that `process` is called with.

use std::cell::Cell;

use super::frame::{Blobs, Columns, Places, Words};
use crate::{Timestamp, Window};

pub mod op {
    pub const WATERMARK: u8 = 0;
    pub const RECORD: u8 = 1;
    pub const MERGE: u8 = 2;
    pub const FIRE: u8 = 3;
    pub const FREE: u8 = 4;
    pub const LATE: u8 = 5;
    pub const ROWS: u8 = 6;
    pub const PAIR: u8 = 7;
    pub const ADVANCE: u8 = 8;
    pub const LOAD: u8 = 9;
    pub const SAVE: u8 = 10;
    pub const SWEEP: u8 = 11;
    pub const TYPED: u8 = 12;
    pub const POLL: u8 = 13;
    pub const RESTORE: u8 = 14;
    pub const CHECKPOINT: u8 = 15;
    pub const COMMIT: u8 = 16;
    pub const END: u8 = 17;
    pub const FLUSH: u8 = 18;
}

#[derive(Clone, Copy)]
pub struct Step {
    pub op: u8,
    pub port: u8,
    pub cell: u32,
    pub value: u32,
    pub key: u32,
    pub time: i64,
}

pub struct Input<'a> {
    header: Words<'a>,
    pub clocks: Words<'a>,
    step_ops: &'a [u8],
    step_ports: &'a [u8],
    step_cells: Places<'a>,
    step_values: Places<'a>,
    step_keys: Places<'a>,
    step_times: Words<'a>,
    values: Blobs<'a>,
    keys: Blobs<'a>,
    saved: Blobs<'a>,
    windows: Words<'a>,
    timer_cells: Places<'a>,
    timer_keys: Places<'a>,
    timer_times: Words<'a>,
    pub typed: &'a [u8],
    windows_taken: Cell<usize>,
}

impl<'a> Input<'a> {
    pub fn of(frame: &'a [u8]) -> Self {
        let mut columns = Columns::of(frame);
        Self {
            header: columns.words(),
            clocks: columns.words(),
            step_ops: columns.bytes(),
            step_ports: columns.bytes(),
            step_cells: columns.places(),
            step_values: columns.places(),
            step_keys: columns.places(),
            step_times: columns.words(),
            values: columns.blobs(),
            keys: columns.blobs(),
            saved: columns.blobs(),
            windows: columns.words(),
            timer_cells: columns.places(),
            timer_keys: columns.places(),
            timer_times: columns.words(),
            typed: columns.bytes(),
            windows_taken: Cell::new(0),
        }
    }

    pub fn now(&self) -> i64 {
        self.header.get(0)
    }

    pub fn local_until(&self) -> i64 {
        self.header.get(1)
    }

    pub fn local_domain(&self) -> Option<u8> {
        self.header.get(2).try_into().ok()
    }

    #[inline(always)]
    pub fn steps(&self) -> impl Iterator<Item = Step> {
        self.step_ops.iter().enumerate().map(|(index, &op)| Step {
            op,
            port: self.step_ports[index],
            cell: self.step_cells.get(index),
            value: self.step_values.get(index),
            key: self.step_keys.get(index),
            time: self.step_times.get(index),
        })
    }

    /// The cells that steps and timers name, among other numbers that steps keep in the same column.
    pub fn cells(&self) -> [Places<'a>; 2] {
        [self.step_cells, self.timer_cells]
    }

    /// The time, cell and key of each timer that the host lends for the call.
    pub fn timers(&self) -> impl Iterator<Item = (i64, u32, u32)> {
        let timer = |index| (self.timer_times.get(index), self.timer_cells.get(index), self.timer_keys.get(index));
        (0..self.timer_times.len()).map(timer)
    }

    #[inline]
    pub fn value(&self, place: u32) -> &'a [u8] {
        self.values.get(place as usize)
    }

    #[inline]
    pub fn key(&self, place: u32) -> &'a [u8] {
        self.keys.get(place as usize)
    }

    pub fn saved(&self, place: u32) -> &'a [u8] {
        self.saved.get(place as usize)
    }

    pub fn next_window(&self) -> Window {
        let place = 2 * self.windows_taken.replace(self.windows_taken.get() + 1);
        Window { start: Timestamp(self.windows.get(place)), end: Timestamp(self.windows.get(place + 1)) }
    }
}

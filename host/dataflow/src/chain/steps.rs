//! Builds the input frame of the next call: see "Steps" in docs/writing-an-sdk.md.

use tidemill_frame::{BlobsBuf, ColumnBuf};
use tidemill_state::Window;
use tidemill_state::layout::CellValue;

use super::Clock;

const CALL_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
#[repr(u8)]
enum Op {
    Watermark = 0,
    Record = 1,
    Merge = 2,
    Fire = 3,
    Free = 4,
    Late = 5,
    Rows = 6,
    Pair = 7,
    Advance = 8,
    Load = 9,
    Save = 10,
    Sweep = 11,
    Typed = 12,
    Poll = 13,
    Restore = 14,
    Checkpoint = 15,
    Commit = 16,
    End = 17,
    Flush = 18,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Domain {
    Event = 0,
    Processing = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Advance {
    Whole = 0,
    /// What is emitted next must still travel ahead of this watermark.
    Partial = 1,
    ProcessingTime = 2,
}

impl Advance {
    /// The head's clock never reaches the end of time.
    pub(crate) fn to(watermark: i64) -> Self {
        if watermark < i64::MAX { Self::Whole } else { Self::Partial }
    }
}

#[derive(Default)]
pub(crate) struct Steps {
    ops: ColumnBuf<u8>,
    ports: ColumnBuf<u8>,
    cells: ColumnBuf<u32>,
    value_places: ColumnBuf<u32>,
    key_places: ColumnBuf<u32>,
    times: ColumnBuf<i64>,
    pub(crate) values: BlobsBuf,
    keys: BlobsBuf,
    saved: BlobsBuf,
    windows: ColumnBuf<i64>,
    timer_cells: ColumnBuf<u32>,
    timer_keys: ColumnBuf<u32>,
    timer_times: ColumnBuf<i64>,
    /// The domain of the lent timers, and the time up to which the host has kept none.
    local: Option<(Domain, i64)>,
    typed: Vec<u8>,
    typed_records: usize,
    /// The head's clock as the steps so far leave it, and as it should be when the next one runs.
    told: i64,
    clock: i64,
    limit: usize,
}

impl Steps {
    pub(super) fn new(limit: usize) -> Self {
        Self { told: i64::MIN, clock: i64::MIN, limit, ..Self::default() }
    }

    /// The number of steps, timers or rows that one call should take.
    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.ops.len() + self.timer_cells.len() >= self.limit
            || self.values.data().len() + self.keys.data().len() + self.saved.data().len() >= CALL_BYTES
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }

    pub(super) fn clock(&self) -> i64 {
        self.clock
    }

    /// The guest is told only when a step could emit something, which spares it most rises.
    #[inline]
    pub(crate) fn set_clock(&mut self, watermark: i64) {
        if watermark < i64::MAX {
            self.clock = watermark;
        }
    }

    /// A record for a function without keys, or on a broadcast port.
    #[inline]
    pub(crate) fn record(&mut self, port: u8, value: &[u8], timestamp: i64) {
        let value = self.values.push(value);
        self.emitting(Op::Record, port, [0, value, 0], timestamp);
    }

    #[inline]
    pub(crate) fn keyed_record(&mut self, port: u8, cell: u32, key: &[u8], value: &[u8], timestamp: i64) {
        let (value, key) = (self.values.push(value), self.keys.push(key));
        self.emitting(Op::Record, port, [cell, value, key], timestamp);
    }

    #[inline]
    pub(crate) fn add(&mut self, cell: u32, value: u32, timestamp: i64) {
        self.push(Op::Record, 0, [cell, value, 0], timestamp);
    }

    pub(crate) fn merge(&mut self, cell: u32, later: u32) {
        self.push(Op::Merge, 0, [cell, later, 0], 0);
    }

    pub(crate) fn fire(&mut self, cell: u32, key: &[u8], window: Window, timestamp: i64, free: bool) {
        let key = self.push_window(key, window);
        self.emitting(Op::Fire, free.into(), [cell, 0, key], timestamp);
    }

    pub(crate) fn free(&mut self, cell: u32) {
        self.push(Op::Free, 0, [cell, 0, 0], 0);
    }

    pub(crate) fn late(&mut self, port: u8, value: &[u8], timestamp: i64) {
        let value = self.values.push(value);
        self.emitting(Op::Late, port, [0, value, 0], timestamp);
    }

    pub(crate) fn rows(&mut self, rows: &BlobsBuf, more: bool, key: &[u8], window: Window, timestamp: i64) {
        let (first, key) = (self.push_values(rows), self.push_window(key, window));
        self.emitting(Op::Rows, more.into(), [rows.len() as u32, first, key], timestamp);
    }

    /// Returns the place of the first.
    pub(crate) fn push_values(&mut self, values: &BlobsBuf) -> u32 {
        let first = self.values.len() as u32;
        values.view().iter().for_each(|value| _ = self.values.push(value));
        first
    }

    pub(crate) fn pair(&mut self, left: u32, right: u32, timestamp: i64) {
        self.emitting(Op::Pair, 0, [left, right, 0], timestamp);
    }

    pub(crate) fn lend_timer(&mut self, cell: u32, key: &[u8], time: i64) {
        self.timer_cells.push(cell);
        self.timer_keys.push(self.keys.push(key));
        self.timer_times.push(time);
    }

    /// `local_until` is the time up to which all timers have been lent.
    #[inline]
    pub(crate) fn advance(&mut self, kind: Advance, time: i64, local_until: i64) {
        let domain = if kind == Advance::ProcessingTime { Domain::Processing } else { Domain::Event };
        self.local = Some((domain, local_until));
        self.emitting(Op::Advance, kind as u8, [0; 3], time);
        if kind == Advance::Whole {
            (self.clock, self.told) = (time, time);
        }
    }

    pub(crate) fn load(&mut self, cell: u32, CellValue { state, written, value }: CellValue<'_>) {
        let value = self.saved.push(value);
        self.push(Op::Load, state, [cell, value, 0], written);
    }

    pub(crate) fn save(&mut self, cell: u32, free: bool) {
        self.push(Op::Save, free.into(), [cell, 0, 0], 0);
    }

    pub(crate) fn flush(&mut self) {
        self.push(Op::Flush, 0, [0; 3], 0);
    }

    pub(crate) fn sweep(&mut self, cell: u32) {
        self.push(Op::Sweep, 0, [cell, 0, 0], 0);
    }

    pub(crate) fn restore(&mut self, operator: usize, state: u8, element: &[u8]) {
        let element = self.saved.push(element);
        self.push(Op::Restore, state, [operator as u32, element, 0], 0);
    }

    /// Takes the typed frame, and leaves a buffer for the next one.
    pub(crate) fn typed(&mut self, output: u8, frame: &mut Vec<u8>, records: usize) {
        std::mem::swap(&mut self.typed, frame);
        self.typed_records = records;
        self.push(Op::Typed, output, [0, records as u32, 0], 0);
    }

    pub(super) fn typed_records(&self) -> usize {
        self.typed_records
    }

    pub(crate) fn poll(&mut self, split: usize, position: &str, max_records: usize) {
        let position = self.saved.push(position.as_bytes());
        self.push(Op::Poll, 0, [max_records as u32, position, split as u32], 0);
    }

    /// Makes sure that there is a call, so that combiners see the clocks before anything downstream does.
    pub(crate) fn tick(&mut self) {
        self.push(Op::Watermark, 0, [0; 3], self.clock);
        self.told = self.clock;
    }

    pub(super) fn checkpoint(&mut self, number: u64) {
        self.emitting(Op::Checkpoint, 0, [0; 3], number as i64);
    }

    pub(crate) fn commit(&mut self, number: u64) {
        self.push(Op::Commit, 0, [0; 3], number as i64);
    }

    pub(crate) fn end(&mut self) {
        self.emitting(Op::End, 0, [0; 3], 0);
    }

    /// Brings the guest's clock up to date.
    #[inline]
    pub(super) fn close(&mut self) {
        if self.told != self.clock {
            self.tick();
        }
    }

    pub(super) fn write(&self, frame: &mut Vec<u8>, now: i64, clocks: &[Clock]) {
        let (domain, until) = self.local.map_or((-1, i64::MIN), |(domain, until)| (domain as i64, until));
        let header = [now, until, domain].map(i64::to_le_bytes);
        let numbers = |clock: &Clock| [clock.watermark, clock.highest, clock.cap, clock.limit(now)];
        let clocks: Vec<_> = clocks.iter().flat_map(numbers).map(i64::to_le_bytes).collect();
        let columns = [
            header.as_flattened(),
            clocks.as_flattened(),
            self.ops.bytes(),
            self.ports.bytes(),
            self.cells.bytes(),
            self.value_places.bytes(),
            self.key_places.bytes(),
            self.times.bytes(),
            self.values.ends(),
            self.values.data(),
            self.keys.ends(),
            self.keys.data(),
            self.saved.ends(),
            self.saved.data(),
            self.windows.bytes(),
            self.timer_cells.bytes(),
            self.timer_keys.bytes(),
            self.timer_times.bytes(),
            &self.typed,
        ];
        tidemill_frame::write(frame, &columns);
    }

    pub(super) fn clear(&mut self) {
        [&mut self.ops, &mut self.ports].into_iter().for_each(ColumnBuf::clear);
        [&mut self.cells, &mut self.value_places, &mut self.key_places].into_iter().for_each(ColumnBuf::clear);
        [&mut self.timer_cells, &mut self.timer_keys].into_iter().for_each(ColumnBuf::clear);
        [&mut self.times, &mut self.windows, &mut self.timer_times].into_iter().for_each(ColumnBuf::clear);
        [&mut self.values, &mut self.keys, &mut self.saved].into_iter().for_each(BlobsBuf::clear);
        self.typed.clear();
        (self.typed_records, self.local) = (0, None);
    }

    pub(super) fn footprint(&self) -> usize {
        let blobs = self.values.footprint() + self.keys.footprint() + self.saved.footprint() + self.typed.capacity();
        // A step takes 22 bytes, and a timer 16.
        blobs + self.times.footprint() * 3 + self.timer_times.footprint() * 2 + self.windows.footprint()
    }

    fn push_window(&mut self, key: &[u8], window: Window) -> u32 {
        self.windows.push(window.start);
        self.windows.push(window.end);
        self.keys.push(key)
    }

    #[inline]
    fn emitting(&mut self, op: Op, port: u8, places: [u32; 3], time: i64) {
        self.close();
        self.push(op, port, places, time);
    }

    #[inline]
    fn push(&mut self, op: Op, port: u8, [cell, value, key]: [u32; 3], time: i64) {
        self.ops.push(op as u8);
        self.ports.push(port);
        self.cells.push(cell);
        self.value_places.push(value);
        self.key_places.push(key);
        self.times.push(time);
    }
}

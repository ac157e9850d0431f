//! Buffers what the guest tells the host about timers, state and the call.

use std::cell::{Cell, RefCell};

use super::frame::{self, BlobsBuffer, FULL_BYTES};
use super::host;

#[derive(Clone, Copy)]
pub enum Entry {
    SetTimer = 0,
    DeleteTimer = 1,
    Append = 2,
    Put = 3,
    Remove = 4,
    Clear = 5,
    Value = 6,
    Release = 7,
    Highest = 8,
    Ahead = 9,
    Split = 10,
    Reject = 11,
    State = 12,
    Ready = 13,
    Partial = 14,
    Metric = 15,
    Holding = 16,
}

#[derive(Default)]
struct Report {
    ops: Vec<u8>,
    ports: Vec<u8>,
    cells: Vec<u8>,
    times: Vec<u8>,
    keys: BlobsBuffer,
    values: BlobsBuffer,
    frame: Vec<u8>,
    batch_records: usize,
}

thread_local! {
    static REPORT: RefCell<Report> = RefCell::default();
    static NUMBER: Cell<u32> = const { Cell::new(0) };
}

/// Of the report that is being filled. It wraps round.
#[inline]
pub fn number() -> u32 {
    NUMBER.get()
}

pub fn set_batch_records(batch_records: usize) {
    REPORT.with_borrow_mut(|report| report.batch_records = batch_records);
}

pub fn add(entry: Entry, port: u8, cell: u32, time: i64) {
    add_value(entry, port, cell, time, |_| {});
}

pub fn add_value(entry: Entry, port: u8, cell: u32, time: i64, value: impl FnOnce(&mut Vec<u8>)) {
    add_pair(entry, port, cell, time, |_| {}, value);
}

pub fn add_pair(
    entry: Entry,
    port: u8,
    cell: u32,
    time: i64,
    key: impl FnOnce(&mut Vec<u8>),
    value: impl FnOnce(&mut Vec<u8>),
) {
    REPORT.with_borrow_mut(|report| {
        report.ops.push(entry as u8);
        report.ports.push(port);
        report.cells.extend_from_slice(&cell.to_le_bytes());
        report.times.extend_from_slice(&time.to_le_bytes());
        report.keys.push(key);
        report.values.push(value);
        let bytes = report.keys.bytes.len() + report.values.bytes.len();
        if report.ops.len() >= report.batch_records || bytes >= FULL_BYTES {
            report.send();
        }
    });
}

pub fn flush() {
    REPORT.with_borrow_mut(Report::send);
}

impl Report {
    fn send(&mut self) {
        let Self { ops, ports, cells, times, keys, values, frame, .. } = self;
        if !ops.is_empty() {
            let mut columns =
                [ops, ports, cells, times, &mut keys.ends, &mut keys.bytes, &mut values.ends, &mut values.bytes];
            frame::pack(frame, &mut columns);
            host::report(frame);
            NUMBER.set(number().wrapping_add(1));
        }
    }
}

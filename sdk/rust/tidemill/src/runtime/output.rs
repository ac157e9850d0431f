//! Where an operator's records go: to the next function as they are, or into a frame for the host.

use std::cell::RefCell;
use std::rc::Rc;

use super::frame::{self, BlobsBuffer, FULL_BYTES};
use super::{Clock, host};

/// One output of an operator, with whatever reads it in this task.
pub struct Outlet<T>(RefCell<Option<Rc<dyn Inlet<T>>>>);

/// An operator that is fused to the one before it, or an edge that leaves the guest.
pub trait Inlet<T> {
    fn push(&self, record: T, time: i64);
}

/// An edge that leaves the guest.
pub trait Writer<T>: Inlet<T> + Flush {}

impl<T, W: Inlet<T> + Flush> Writer<T> for W {}

pub trait Flush {
    /// Sends what must be sent before the call returns.
    fn flush(&self);

    /// Gives up whatever is held from one call to the next.
    fn drain(&self) {}

    /// Gives that up, or reports a copy of it.
    fn checkpoint(&self) {}
}

impl<T: Clone + 'static> Outlet<T> {
    pub fn new() -> Rc<Self> {
        Rc::new(Self(RefCell::new(None)))
    }

    pub fn connect(&self, inlet: Rc<dyn Inlet<T>>) {
        self.0.replace(Some(match self.0.take() {
            Some(earlier) => Rc::new(Both(earlier, inlet)),
            None => inlet,
        }));
    }

    #[inline(always)]
    pub fn emit(&self, record: T, time: i64) {
        if let Some(inlet) = &*self.0.borrow() {
            inlet.push(record, time);
        }
    }
}

struct Both<T>(Rc<dyn Inlet<T>>, Rc<dyn Inlet<T>>);

impl<T: Clone> Inlet<T> for Both<T> {
    fn push(&self, record: T, time: i64) {
        self.0.push(record.clone(), time);
        self.1.push(record, time);
    }
}

/// The frame being filled for one of the task's outputs.
#[derive(Default)]
pub struct Output {
    pub place: u32,
    pub clock: Clock,
    pub batch_records: usize,
    values: BlobsBuffer,
    times: Times,
    watermarks: Times,
    keys: BlobsBuffer,
    frame: Vec<u8>,
}

/// A column of times, which stays empty while all are `MIN`.
#[derive(Default)]
struct Times(Vec<u8>);

impl Times {
    #[inline]
    fn push(&mut self, row: usize, time: i64) {
        if self.0.is_empty() {
            if time == i64::MIN {
                return;
            }
            self.0.extend(std::iter::repeat_n(i64::MIN.to_le_bytes(), row).flatten());
        }
        self.0.extend_from_slice(&time.to_le_bytes());
    }
}

impl Output {
    pub fn new(place: u32, clock: Clock, batch_records: usize) -> Self {
        Self { place, clock, batch_records, ..Self::default() }
    }

    /// On a hash edge, comes before each `push`.
    #[inline]
    pub fn push_key(&mut self, key: impl FnOnce(&mut Vec<u8>)) {
        self.keys.push(key);
    }

    #[inline]
    pub fn push(&mut self, time: i64, watermark: i64, value: impl FnOnce(&mut Vec<u8>)) {
        let row = self.values.len();
        self.values.push(value);
        self.times.push(row, time);
        self.watermarks.push(row, watermark);
        if row + 1 >= self.batch_records || self.values.bytes.len() + self.keys.bytes.len() >= FULL_BYTES {
            self.send();
        }
    }

    #[inline(never)]
    pub fn send(&mut self) {
        let Self { values, times, watermarks, keys, frame, .. } = self;
        if values.len() > 0 {
            let mut columns =
                [&mut values.ends, &mut values.bytes, &mut times.0, &mut watermarks.0, &mut keys.ends, &mut keys.bytes];
            frame::pack(frame, &mut columns);
            host::emit(self.place, frame);
        }
    }
}

/// Writes each record to its output at once.
pub struct Direct<F> {
    output: RefCell<Output>,
    write: F,
}

impl<F> Direct<F> {
    pub fn new<T>(output: Output, write: F) -> Rc<Self>
    where
        F: Fn(&T, i64, &mut Output),
    {
        Rc::new(Self { output: RefCell::new(output), write })
    }
}

impl<T, F: Fn(&T, i64, &mut Output)> Inlet<T> for Direct<F> {
    fn push(&self, record: T, time: i64) {
        (self.write)(&record, time, &mut self.output.borrow_mut());
    }
}

impl<F> Flush for Direct<F> {
    fn flush(&self) {
        self.output.borrow_mut().send();
    }
}

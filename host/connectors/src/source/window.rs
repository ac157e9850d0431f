//! A bounded view of the text that comes next.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use memchr::memchr2;
use tidemill_budget::{Account, Reservation};
use tidemill_storage::Storage;

use super::input::{self, Input};
use super::position::{Origin, Position};
use crate::Result;
use crate::decode::{Span, line};
use crate::store::{self, InputFile};

const USUAL_BYTES: usize = 128 << 10;

pub struct Window {
    pub storage: Storage,
    input: Input,
    name: String,
    buffer: Vec<u8>,
    /// The part of `buffer` that is yet to be read.
    unread: Range<usize>,
    /// The unread bytes before this place in `buffer` are known to be UTF-8.
    checked: usize,
    /// The offset of `buffer` in the text.
    base: u64,
    ended: bool,
    memory: Reservation,
    /// The size of the longest good record.
    pub limit: usize,
    /// As in [`Position`].
    pub lines: u64,
    pub mid_line: bool,
}

impl Window {
    pub fn open(storage: &Storage, position: &Position, limit: usize, memory: &Account, waker: &Waker) -> Result<Self> {
        let name = position.origin.name().to_owned();
        let input = input::open(storage, &position.origin, position.offset, waker)
            .map_err(|it| store::unreadable(&name, &it))?;
        let size = match position.origin {
            Origin::File(InputFile { size, .. }) if input.stored_bytes.is_none() => {
                size.saturating_sub(position.offset).saturating_add(64).min(USUAL_BYTES as u64) as usize
            }
            _ => USUAL_BYTES,
        };
        Ok(Self {
            memory: memory.reserve(size + input.footprint)?,
            storage: storage.clone(),
            input,
            name,
            buffer: vec![0; size],
            unread: 0..0,
            checked: 0,
            base: position.offset,
            ended: false,
            limit,
            lines: position.lines,
            mid_line: position.mid_line,
        })
    }

    #[inline(always)]
    pub fn offset(&self) -> u64 {
        self.base + self.unread.start as u64
    }

    /// How much of the file as it is stored lies behind.
    pub fn stored_bytes(&self) -> u64 {
        match &self.input.stored_bytes {
            Some(taken) => taken.load(Relaxed),
            None => self.offset(),
        }
    }

    pub fn seeks(&self) -> bool {
        self.input.stored_bytes.is_none()
    }

    #[inline(always)]
    pub fn is_finished(&self) -> bool {
        self.ended && self.unread.is_empty()
    }

    /// The longest good record, with its line end.
    #[inline(always)]
    fn reach(&self) -> usize {
        self.limit + 2
    }

    /// What is unread, and whether the input ends there. It stops just beyond the limit, so that what is made of an
    /// overlong record does not depend on how much happens to be buffered.
    #[inline(always)]
    pub fn ahead(&self) -> (&[u8], bool) {
        let unread = &self.buffer[self.unread.clone()];
        if unread.len() >= self.reach() { (&unread[..self.reach()], false) } else { (unread, self.ended) }
    }

    /// Whether a record that does not end in [`Self::ahead`] is over the limit.
    pub fn is_full(&self) -> bool {
        self.unread.len() >= self.reach()
    }

    /// Text that has been in view since the last [`Self::fill`].
    #[inline(always)]
    pub fn text(&self, offset: u64, length: usize) -> &[u8] {
        &self.buffer[(offset - self.base) as usize..][..length]
    }

    #[inline(always)]
    pub fn advance(&mut self, span: Span) {
        self.unread.start += span.next;
        self.lines += span.lines;
    }

    /// Whether the next `length` bytes are UTF-8. All that is buffered is checked in one go.
    #[inline(always)]
    pub fn is_utf8(&mut self, length: usize) -> bool {
        let end = self.unread.start + length;
        if end > self.checked {
            self.checked = match simdutf8::compat::from_utf8(&self.buffer[self.unread.clone()]) {
                Ok(_) => self.unread.end,
                Err(error) => self.unread.start + error.valid_up_to(),
            };
        }
        end <= self.checked
    }

    /// What is unread, as far as it is known to be UTF-8 and cannot hold an overlong record.
    pub fn checked(&self) -> &[u8] {
        &self.buffer[self.unread.start..self.checked.clamp(self.unread.start, self.unread.start + self.limit)]
    }

    /// Drops what is buffered of the current line. False if its end has yet to come.
    pub fn skip_line(&mut self) -> bool {
        let unread = &self.buffer[self.unread.clone()];
        match line(unread, self.ended) {
            Some(span) => {
                self.advance(span);
                self.mid_line = false;
            }
            None => {
                // A final CR stays, since an LF may follow it.
                self.unread.start += memchr2(b'\r', b'\n', unread).unwrap_or(unread.len());
                self.mid_line = true;
            }
        }
        !self.mid_line
    }

    /// Fills up if little is left, so that the next batch is not cut short.
    pub fn top_up(&mut self) -> Result<()> {
        if !self.ended && self.unread.len() < self.buffer.len().min(USUAL_BYTES) / 2 {
            self.fill()?;
        }
        Ok(())
    }

    /// Takes in what input there is room for. False if none has come.
    pub fn fill(&mut self) -> Result<bool> {
        self.buffer.copy_within(self.unread.clone(), 0);
        self.base = self.offset();
        self.checked = self.checked.saturating_sub(self.unread.start);
        self.unread = 0..self.unread.len();
        let held = self.unread.end;
        if held == self.buffer.len() {
            self.resize((2 * held).min(self.reach()).max(USUAL_BYTES))?;
        } else if held < USUAL_BYTES / 2 && self.buffer.len() > USUAL_BYTES {
            self.resize(USUAL_BYTES)?;
        }
        while !self.ended && self.unread.end < self.buffer.len() {
            match self.input.text.read(&mut self.buffer[self.unread.end..]) {
                Ok(0) => self.ended = true,
                Ok(count) => self.unread.end += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(store::unreadable(&self.name, &error)),
            }
        }
        Ok(self.ended || self.unread.end > held)
    }

    fn resize(&mut self, size: usize) -> Result<()> {
        self.memory.resize(size + self.input.footprint)?;
        self.buffer.reserve_exact(size.saturating_sub(self.buffer.len()));
        self.buffer.resize(size, 0);
        self.buffer.shrink_to_fit();
        Ok(())
    }
}

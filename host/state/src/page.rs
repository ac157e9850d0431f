//! A bounded part of a scan.

use std::ops::ControlFlow;

use tidemill_frame::BlobsBuf;

#[derive(Debug, Default)]
pub struct Page {
    pub keys: BlobsBuf,
    pub values: BlobsBuf,
    /// Whether more may follow.
    pub more: bool,
}

/// The most entries in a page. It is also cut at a fixed number of bytes.
#[derive(Clone, Copy, Debug)]
pub struct PageLimit(pub usize);

impl Page {
    const BYTES: usize = 256 << 10;

    pub(crate) fn clear(&mut self) {
        self.keys.clear();
        self.values.clear();
    }

    /// Breaks, and leaves the entry out, if the page is full.
    pub(crate) fn push(&mut self, key: &[u8], value: &[u8], limit: PageLimit) -> ControlFlow<()> {
        if self.values.len() >= limit.0.max(1) || self.keys.data().len() + self.values.data().len() >= Self::BYTES {
            return ControlFlow::Break(());
        }
        self.keys.push(key);
        self.values.push(value);
        ControlFlow::Continue(())
    }

    pub fn to_frame(&self) -> Vec<u8> {
        let (mut frame, more) = (Vec::new(), [u8::from(self.more)]);
        let columns = [self.keys.ends(), self.keys.data(), self.values.ends(), self.values.data(), &more];
        tidemill_frame::write(&mut frame, &columns);
        frame
    }
}

//! The job's standard output.

use super::{Output, Printer};
use crate::Result;

pub struct Print {
    printer: Printer,
    has_started: bool,
}

impl Print {
    pub fn new(printer: Printer) -> Self {
        Self { printer, has_started: false }
    }
}

impl Output for Print {
    fn write(&mut self, _subfolder: &str, header: &[u8], lines: &[u8]) -> Result<()> {
        if std::mem::replace(&mut self.has_started, true) {
            (self.printer)(lines);
        } else {
            (self.printer)(&[header, lines].concat());
        }
        Ok(())
    }
}

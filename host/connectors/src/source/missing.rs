//! Goes on without a file that is gone or has changed, for a source that skips missing files.

use tidemill_storage::Storage;

use crate::store::InputFile;
use crate::{BadRecord, Error, Read, Result, SourceBatch, Split, SplitReader};

struct Skipping {
    storage: Storage,
    file: InputFile,
    /// `None` once the file is lost.
    reader: Option<Box<dyn SplitReader>>,
    opened_at: Split,
}

pub fn skip_if_lost(
    storage: &Storage,
    file: &InputFile,
    opened_at: Split,
    opened: Result<Box<dyn SplitReader>>,
) -> Result<Box<dyn SplitReader>> {
    let mut skipping = Skipping { storage: storage.clone(), file: file.clone(), reader: None, opened_at };
    match opened {
        Ok(reader) => skipping.reader = Some(reader),
        Err(error) => skipping.excuse(error)?,
    }
    Ok(Box::new(skipping))
}

impl Skipping {
    fn excuse(&mut self, error: Error) -> Result<()> {
        if !self.file.is_lost(&self.storage) {
            return Err(error);
        }
        super::warn(&format!("skipping what is left of {}, which is gone or has changed", self.file.path));
        self.reader = None;
        Ok(())
    }
}

impl SplitReader for Skipping {
    fn read(&mut self, max_records: usize, batch: &mut SourceBatch) -> Result<Read> {
        match self.reader.as_mut().map(|reader| reader.read(max_records, batch)) {
            Some(Ok(read)) => return Ok(read),
            Some(Err(error)) => self.excuse(error)?,
            None => {}
        }
        *batch = SourceBatch::default();
        Ok(Read::End)
    }

    fn reject(&mut self, index: usize, field: Option<String>, error: String) -> Result<Option<BadRecord>> {
        self.reader.as_mut().map_or(Ok(None), |reader| reader.reject(index, field, error))
    }

    fn remaining(&self) -> Split {
        self.reader.as_ref().map_or_else(|| self.opened_at.clone(), |reader| reader.remaining())
    }

    fn seeks(&self) -> bool {
        self.reader.as_ref().is_none_or(|reader| reader.seeks())
    }
}

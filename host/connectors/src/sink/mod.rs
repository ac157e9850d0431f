//! Folders of files, and standard output, as sinks.

mod files;
mod print;

use tidemill_budget::{Account, Reservation};
use tidemill_frame::{Blobs, Column};
use tidemill_graph::plan::{self, SinkConnector};

use self::files::Files;
use self::print::Print;
pub use self::print::before_print;
use crate::encode::Encoder;
use crate::{Error, Result, SinkWriter};

/// Lines are passed on once there are this many bytes of them.
const BUFFER_BYTES: usize = 64 << 10;

/// Finds what would stop the sink, before the job reads anything. Makes its folder, and leaves what is there alone.
pub fn check_sink(spec: &plan::Sink) -> Result<()> {
    Encoder::new(&spec.format, spec.codec).map_err(Error::Failed)?;
    match &spec.connector {
        SinkConnector::Files { path, .. } => files::check(path),
        SinkConnector::Print {} => Ok(()),
    }
}

pub fn sink(spec: &plan::Sink, subtask: u32, memory: &Account) -> Result<Box<dyn SinkWriter>> {
    let encoder = Encoder::new(&spec.format, spec.codec).map_err(Error::Failed)?;
    let output: Box<dyn Output> = match &spec.connector {
        SinkConnector::Files { path, gzip } => Box::new(Files::new(path, encoder.extension(), *gzip, subtask, memory)?),
        SinkConnector::Print {} => Box::new(Print::default()),
    };
    Ok(Box::new(LineWriter { encoder, output, lines: Vec::new(), memory: memory.reservation() }))
}

/// Where lines go. The methods that end a part are those of [`SinkWriter`].
trait Output: Send {
    /// `lines` are whole, and not empty. `header` goes before the first of a part.
    fn write(&mut self, header: &[u8], lines: &[u8]) -> Result<()>;

    fn prepare(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    fn commit(&mut self, _prepared: &str) -> Result<()> {
        Ok(())
    }

    fn abort(&mut self, _prepared: &str) -> Result<()> {
        Ok(())
    }
}

struct LineWriter {
    encoder: Encoder,
    output: Box<dyn Output>,
    lines: Vec<u8>,
    memory: Reservation,
}

impl LineWriter {
    fn charge(&mut self) -> Result<()> {
        Ok(self.memory.resize(self.lines.capacity() + self.encoder.footprint())?)
    }
}

impl SinkWriter for LineWriter {
    fn write(&mut self, values: Blobs<'_>, _timestamps: Column<'_, i64>) -> Result<()> {
        for value in values.iter() {
            let encoded = self.encoder.encode(value, &mut self.lines);
            encoded.map_err(|problem| Error::Failed(format!("cannot write a record: {problem}")))?;
            if self.lines.len() >= BUFFER_BYTES {
                self.charge()?;
                self.flush()?;
            }
        }
        self.charge()
    }

    fn flush(&mut self) -> Result<()> {
        if !self.lines.is_empty() {
            self.output.write(self.encoder.header(), &self.lines)?;
            self.lines.clear();
            self.lines.shrink_to(2 * BUFFER_BYTES);
        }
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<String>> {
        self.flush()?;
        Ok(self.output.prepare()?.into_iter().collect())
    }

    fn commit(&mut self, prepared: &str) -> Result<()> {
        self.output.commit(prepared)
    }

    fn abort(&mut self, prepared: &str) -> Result<()> {
        self.output.abort(prepared)
    }
}

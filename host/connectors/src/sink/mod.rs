//! Folders of files, and standard output, as sinks. Every call blocks.

mod files;
mod partition;
mod print;

use std::sync::Arc;

use tidemill_budget::{Account, Reservation};
use tidemill_frame::{Blobs, Column};
use tidemill_graph::plan::{self, SinkConnector};
use tidemill_storage::Storage;

use self::files::{Files, Packing};
use self::partition::Partitioner;
pub(crate) use self::partition::partition_values;
use self::print::Print;
use crate::encode::Encoder;
use crate::postgres::{UpsertWriter, check_upsert};
use crate::store::OutputFolder;
use crate::{Cancelled, Confirm, Error, Result, SinkWriter};

/// Lines are passed on once there are this many bytes of them.
const BUFFER_BYTES: usize = 64 << 10;
const DEFAULT_OPEN_FILES: u32 = 64;

/// Finds what would stop the sink, before the job reads anything. Makes its folder, and leaves what is there alone.
pub fn check_sink(spec: &plan::Sink, storage: &Storage) -> Result<()> {
    if let SinkConnector::Kafka(topic) = &spec.connector {
        return crate::kafka::check_sink(spec, topic, storage);
    }
    Encoder::new(&spec.format, spec.codec).map_err(Error::Failed)?;
    packing(spec)?;
    partitioner(spec)?;
    match &spec.connector {
        SinkConnector::Files { path, .. } => files::check(&OutputFolder::new(storage, path, "check")?),
        SinkConnector::Postgres(upsert) => check_upsert(upsert, spec, storage),
        SinkConnector::Print {} | SinkConnector::Kafka(_) => Ok(()),
    }
}

/// Takes whole lines for the job's standard output.
pub type Printer = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// What a sink knows of the task that it writes for.
pub struct SinkTask<'a> {
    pub storage: &'a Storage,
    pub job_id: &'a str,
    pub subtask: u32,
    pub memory: &'a Account,
    pub printer: Printer,
    /// The sink's id, or nothing if it has no state.
    pub operator: &'a str,
    pub snapshots: SinkSnapshots<'a>,
    pub cancelled: Cancelled,
    pub confirm: Confirm,
}

/// For a sink that keeps its output in checkpoint storage.
#[derive(Clone, Copy, Default)]
pub struct SinkSnapshots<'a> {
    /// The folder for the files of the job's checkpoints, if it takes any.
    pub shared: Option<&'a str>,
    /// That of the files of the snapshot that the task starts from, and its number or 0.
    pub restored: Option<&'a str>,
    pub restored_number: u64,
}

pub fn sink(spec: &plan::Sink, task: SinkTask<'_>) -> Result<Box<dyn SinkWriter>> {
    if let SinkConnector::Kafka(topic) = &spec.connector {
        return crate::kafka::sink(spec, topic, task);
    }
    let SinkTask { storage, job_id, subtask, memory, ref printer, .. } = task;
    let encoder = Encoder::new(&spec.format, spec.codec).map_err(Error::Failed)?;
    let output: Box<dyn Output> = match &spec.connector {
        SinkConnector::Files { path, max_open_files, .. } => {
            let folder = OutputFolder::new(storage, path, job_id)?;
            let max_open = max_open_files.unwrap_or(DEFAULT_OPEN_FILES).max(1) as usize;
            Box::new(Files::new(folder, encoder.extension(), packing(spec)?, max_open, subtask, memory)?)
        }
        SinkConnector::Postgres(upsert) => return Ok(Box::new(UpsertWriter::open(upsert, spec, &task)?)),
        SinkConnector::Print {} | SinkConnector::Kafka(_) => Box::new(Print::new(printer.clone())),
    };
    let (partitioner, memory) = (partitioner(spec)?, memory.reservation());
    Ok(Box::new(LineWriter { encoder, partitioner, output, subfolder: String::new(), lines: Vec::new(), memory }))
}

/// Removes what the job has left unpublished in the sink's folder, except the prepared parts in `keep`.
///
/// None of the job's writers may be running. Its sinks may share a folder, so `keep` must have the parts of all its
/// file sinks, from every checkpoint and savepoint that may yet be restored.
pub fn sweep_sink(spec: &plan::Sink, storage: &Storage, job_id: &str, keep: &[String]) -> Result<()> {
    match &spec.connector {
        SinkConnector::Files { path, .. } => files::sweep(&OutputFolder::new(storage, path, job_id)?, keep),
        SinkConnector::Print {} | SinkConnector::Kafka(_) | SinkConnector::Postgres(_) => Ok(()),
    }
}

fn packing(spec: &plan::Sink) -> Result<Packing> {
    Ok(match (&spec.format, &spec.connector) {
        (plan::Format::Parquet(options), _) => {
            Packing::Parquet(Arc::new(crate::parquet::Output::new(spec, options).map_err(Error::Failed)?))
        }
        (_, SinkConnector::Files { gzip: true, .. }) => Packing::Gzip,
        _ => Packing::Plain,
    })
}

fn partitioner(spec: &plan::Sink) -> Result<Option<Partitioner>> {
    let SinkConnector::Files { partition_by, partition_by_time, .. } = &spec.connector else { return Ok(None) };
    Partitioner::new(partition_by, partition_by_time.as_deref(), spec.codec).map_err(Error::Failed)
}

/// Where lines go. The methods that end a part are those of [`SinkWriter`].
trait Output: Send {
    /// `lines` are whole, and not empty. `header` goes before the first of a part.
    fn write(&mut self, subfolder: &str, header: &[u8], lines: &[u8]) -> Result<()>;

    fn prepare(&mut self, _header: &[u8]) -> Result<Vec<String>> {
        Ok(Vec::new())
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
    partitioner: Option<Partitioner>,
    output: Box<dyn Output>,
    /// Where `lines` belong.
    subfolder: String,
    lines: Vec<u8>,
    memory: Reservation,
}

fn refused(problem: String) -> Error {
    Error::Failed(format!("cannot write a record: {problem}"))
}

impl LineWriter {
    fn charge(&mut self) -> Result<()> {
        let partitioner = self.partitioner.as_ref().map_or(0, Partitioner::footprint);
        Ok(self.memory.resize(self.lines.capacity() + self.encoder.footprint() + partitioner)?)
    }
}

impl SinkWriter for LineWriter {
    fn write(&mut self, values: Blobs<'_>, timestamps: Column<'_, i64>) -> Result<()> {
        let mut timestamps = timestamps.iter();
        for value in values.iter() {
            if let Some(partitioner) = &mut self.partitioner {
                let subfolder = partitioner.subfolder(value, timestamps.next().unwrap_or(i64::MIN)).map_err(refused)?;
                if subfolder != self.subfolder {
                    if !self.lines.is_empty() {
                        self.output.write(&self.subfolder, self.encoder.header(), &self.lines)?;
                        self.lines.clear();
                    }
                    subfolder.clone_into(&mut self.subfolder);
                }
            }
            self.encoder.encode(value, &mut self.lines).map_err(refused)?;
            if self.lines.len() >= BUFFER_BYTES {
                self.charge()?;
                self.flush()?;
            }
        }
        self.charge()
    }

    fn flush(&mut self) -> Result<()> {
        if !self.lines.is_empty() {
            self.output.write(&self.subfolder, self.encoder.header(), &self.lines)?;
            self.lines.clear();
            self.lines.shrink_to(2 * BUFFER_BYTES);
        }
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<String>> {
        self.flush()?;
        self.output.prepare(self.encoder.header())
    }

    fn commit(&mut self, prepared: &str) -> Result<()> {
        self.output.commit(prepared)
    }

    fn abort(&mut self, prepared: &str) -> Result<()> {
        self.output.abort(prepared)
    }
}

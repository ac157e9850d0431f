//! Reads a split: the rows of a file from the position's `offset` to its `end`.

use std::ops::Range;
use std::sync::{Arc, Weak};

use arrow_array::{Array, StructArray};
use parking_lot::Mutex;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelectionPolicy,
};
use tidemill_budget::{Account, Budget, Reservation};
use tidemill_storage::Storage;

use super::chunks::Chunks;
use super::footer::Footer;
use super::shape::{Shape, Target};
use super::{damaged, decoding};
use crate::decode::schema::{Kind, Schema};
use crate::decode::{Ceiling, Columns, Flaw};
use crate::sink::partition_values;
use crate::source::{Origin, Position};
use crate::store::InputFile;
use crate::{BadRecord, Error, Read, Result, SourceBatch, Split, SplitReader};

/// A batch is about this large at most.
const BATCH_BYTES: usize = 240 << 10;
/// How many rows are decoded at once, unless they would take more than [`DECODED_BYTES`].
const DECODED_ROWS: u64 = 4096;
const DECODED_BYTES: u64 = 1 << 20;
/// How much of a row a dead letter holds.
const RAW_BYTES: usize = 64 << 10;

/// What the readers of one source share. Clones share it too.
#[derive(Clone)]
pub struct Input {
    schema: Arc<Schema>,
    /// The one that was read longest ago is first.
    open: Arc<Mutex<Vec<Weak<Slot>>>>,
}

/// Empty while a reader has had to make room for others.
type Slot = Mutex<Option<Open>>;

impl Input {
    pub fn new(schema: Arc<Schema>) -> std::result::Result<Self, String> {
        if !matches!(schema.root.kind, Kind::Record(_) | Kind::Tuple(_) | Kind::Any) {
            return Err("a row of Parquet can fill only a record or a tuple. Name the columns in a record".into());
        }
        Ok(Self { schema, open: Arc::default() })
    }

    /// Cuts a file between row groups, into splits of about `share` bytes.
    pub fn cut(storage: &Storage, file: &InputFile, share: u64) -> Result<Vec<Split>> {
        let whole = Position::start(Origin::File(file.clone()));
        let count = file.size.div_ceil(share.max(1));
        if count < 2 {
            return Ok(vec![whole.unread()]);
        }
        // No slot is at hand, and a footer's size is limited.
        let footer = Footer::read(storage, file, &Budget::new(usize::MAX).account("cutting a file"))?;
        let share_of = |rows: &Range<u64>| {
            u128::from(rows.start.midpoint(rows.end)) * u128::from(count) / u128::from(footer.rows().max(1))
        };
        let split = |groups: &[Range<u64>]| {
            let mut position = whole.clone();
            (position.offset, position.end) = (groups[0].start, groups.last().map(|last| last.end));
            split(&position, file, footer.rows())
        };
        Ok(footer.groups.chunk_by(|a, b| share_of(a) == share_of(b)).map(split).collect())
    }

    pub fn open(
        &self,
        storage: &Storage,
        position: &Position,
        limit: usize,
        memory: &Account,
    ) -> Result<Box<dyn SplitReader>> {
        let Origin::File(file) = &position.origin else {
            return Err(position.origin.failure(super::NO_PIPE));
        };
        Ok(Box::new(Reader {
            input: self.clone(),
            storage: storage.clone(),
            file: file.clone(),
            position: position.clone(),
            limit,
            file_rows: None,
            open: Arc::default(),
            columns: self.schema.columns(),
            good: Vec::new(),
            row_bytes: 1,
            memory: memory.reservation(),
            account: memory.clone(),
        }))
    }

    /// With event time many files are open at once, and each holds pages. They may take a quarter of the slot together.
    fn make_room(&self, reading: &Arc<Slot>, account: &Account) {
        let mut open = self.open.lock();
        open.retain(|slot| slot.strong_count() > 0 && slot.as_ptr() != Arc::as_ptr(reading));
        while !open.is_empty() && account.used() > account.budget().limit() / 4 {
            open.remove(0).upgrade().inspect(|slot| *slot.lock() = None);
        }
        open.push(Arc::downgrade(reading));
    }
}

/// Its size is the part of the file that its rows are.
fn split(position: &Position, file: &InputFile, file_rows: u64) -> Split {
    let rows = position.end.unwrap_or(file_rows).saturating_sub(position.offset);
    let size = u128::from(file.size) * u128::from(rows) / u128::from(file_rows.max(1));
    Split { size: Some(size as u64), ..position.unread() }
}

struct Reader {
    input: Input,
    storage: Storage,
    file: InputFile,
    position: Position,
    limit: usize,
    /// Known once the file has been opened.
    file_rows: Option<u64>,
    open: Arc<Slot>,
    columns: Columns,
    /// The places of the last batch's good records among the decoded rows.
    good: Vec<usize>,
    /// What a row of the last batch took.
    row_bytes: usize,
    memory: Reservation,
    account: Account,
}

struct Open {
    footer: Footer,
    metadata: ArrowReaderMetadata,
    shape: Shape,
    group: Option<Group>,
    decoded: StructArray,
    /// Which of the file's rows those are.
    rows: Range<u64>,
    memory: Reservation,
}

struct Group {
    batches: ParquetRecordBatchReader,
    chunks: Chunks,
    end: u64,
}

impl Reader {
    fn open_file(&self) -> Result<Open> {
        let footer = Footer::read(&self.storage, &self.file, &self.account)?;
        let (mut shape, metadata) = footer.schema(&self.file)?;
        shape.add_folders(partition_values(&self.file.path));
        // Spark leaves a file without rows, and perhaps without the partition's columns, for a table that is empty.
        if footer.rows() > 0 {
            shape.fit(&self.input.schema.root).map_err(|flaw| Error::Failed(format!("{}, {flaw}", self.file.path)))?;
        }
        let (decoded, rows) = (StructArray::new_empty_fields(0, None), self.position.offset..self.position.offset);
        Ok(Open { footer, metadata, shape, group: None, decoded, rows, memory: self.account.reservation() })
    }

    /// The row group that has the next row, from that row on.
    fn open_group(&self, open: &Open) -> Result<Group> {
        let row = self.position.offset;
        let index = open.footer.groups.partition_point(|group| group.end <= row);
        let (rows, mut places) = (&open.footer.groups[index], Vec::new());
        open.shape.list_columns(&mut places);
        let stored = open.footer.metadata.row_group(index).columns();
        let columns = places.iter().map(|&place| stored.get(place)).collect::<Option<Vec<_>>>();
        let columns = columns.ok_or_else(|| damaged(&self.file, "a row group lacks a column"))?;
        let chunks = Chunks::new(&self.storage, &self.file, &columns, &self.account)?;

        let sizes =
            columns.iter().map(|it| it.uncompressed_size().max(it.num_values().saturating_mul(16)).max(0) as u64);
        let row_bytes = sizes.fold(0, u64::saturating_add) / (rows.end - rows.start);
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks.clone(), open.metadata.clone())
            .with_row_groups(vec![index])
            .with_projection(ProjectionMask::leaves(open.metadata.parquet_schema(), places))
            .with_batch_size((DECODED_BYTES / row_bytes.max(1) + 1).next_power_of_two().min(DECODED_ROWS) as usize);
        if row > rows.start {
            builder = builder
                .with_offset((row - rows.start) as usize)
                .with_row_selection_policy(RowSelectionPolicy::Selectors);
        }
        let batches =
            decoding(&self.file, || builder.build()).map_err(|error| chunks.take_failure().unwrap_or(error))?;
        Ok(Group { batches, chunks, end: rows.end })
    }

    /// Decodes the rows that come next.
    fn decode(&self, open: &mut Open) -> Result<()> {
        let start = self.position.offset;
        open.decoded = StructArray::new_empty_fields(0, None);
        let mut group = match open.group.take().filter(|group| start < group.end) {
            Some(group) => group,
            None => self.open_group(open)?,
        };
        let batch = decoding(&self.file, || group.batches.next().transpose());
        let batch = batch.map_err(|error| group.chunks.take_failure().unwrap_or(error))?;
        let batch = batch.filter(|batch| start + batch.num_rows() as u64 <= group.end);
        open.decoded =
            batch.ok_or_else(|| damaged(&self.file, "a row group has more or fewer rows than it says"))?.into();
        (open.rows, open.group) = (start..start + open.decoded.len() as u64, Some(group));
        Ok(open.memory.resize(open.decoded.get_array_memory_size())?)
    }

    /// Adds all of `rows` or none.
    fn push(&mut self, open: &Open, rows: Range<usize>, limit: usize) -> std::result::Result<(), Flaw> {
        let (root, ceiling) = (&self.input.schema.root, Ceiling::new(&self.columns, limit));
        let mut target = Target { columns: &mut self.columns, ceiling, locates: rows.len() == 1 };
        let pushed = open.shape.push(root, &open.decoded, rows.clone(), &mut target);
        match pushed {
            Ok(()) => self.good.extend(rows),
            Err(_) => root.truncate(&mut self.columns, self.good.len()),
        }
        pushed
    }

    fn gather(&mut self, open: &mut Open, max_records: usize, bad: &mut Vec<BadRecord>) -> Result<Read> {
        let end = self.position.end.unwrap_or(u64::MAX).min(open.footer.rows());
        if self.position.offset >= end {
            return Ok(Read::End);
        }
        if self.position.offset == open.rows.end {
            self.decode(open)?;
        }
        let first = (self.position.offset - open.rows.start) as usize;
        let left = (open.rows.end.min(end) - self.position.offset) as usize;
        let rows = first..first + left.min(max_records).min(BATCH_BYTES / self.row_bytes + 1);
        // Whole columns are quickest. If one has a flaw, or they turn out large, it goes row by row.
        if self.push(open, rows.clone(), self.limit.min(4 * BATCH_BYTES)).is_err() {
            let mut bad_bytes = 0;
            for row in rows {
                if let Err(flaw) = self.push(open, row..row + 1, self.limit) {
                    let record = self.describe(open, row, flaw.field(), flaw.into_problem());
                    bad_bytes += size_of::<BadRecord>() + record.source.len() + record.error.len() + record.raw.len();
                    bad.push(record);
                }
                if self.columns.size() + bad_bytes >= BATCH_BYTES {
                    break;
                }
            }
        }
        self.row_bytes = self.columns.size() / self.good.len().max(1) + 1;
        self.position.offset += (self.good.len() + bad.len()) as u64;
        Ok(if self.position.offset < end { Read::More } else { Read::End })
    }

    fn describe(&self, open: &Open, row: usize, field: Option<String>, error: String) -> BadRecord {
        let mut raw = Vec::new();
        let check = |json: &[u8]| if json.len() > RAW_BYTES { Err(Flaw::new("")) } else { Ok(()) };
        _ = open.shape.write_json(&open.decoded, row, &mut raw, &check);
        let raw = String::from_utf8_lossy(&raw[..raw.len().min(RAW_BYTES)]).into_owned();
        BadRecord {
            source: self.file.path.clone(),
            line: open.rows.start + row as u64 + 1,
            field,
            error,
            raw,
            message: None,
        }
    }
}

impl SplitReader for Reader {
    fn read(&mut self, max_records: usize, batch: &mut SourceBatch) -> Result<Read> {
        self.good.clear();
        batch.bad.clear();
        let slot = self.open.clone();
        self.input.make_room(&slot, &self.account);
        let read = match &mut *slot.lock() {
            // As for the other formats, an empty file has no records.
            None if self.file.size == 0 => Read::End,
            Some(open) => self.gather(open, max_records, &mut batch.bad)?,
            closed => {
                let open = closed.insert(self.open_file()?);
                self.file_rows = Some(open.footer.rows());
                self.gather(open, max_records, &mut batch.bad)?
            }
        };
        batch.records = self.good.len();
        self.columns.take_frame(&mut batch.typed, 2 * BATCH_BYTES);
        self.memory.resize(self.columns.footprint() + self.good.capacity() * size_of::<usize>() + batch.typed.len())?;
        Ok(read)
    }

    fn reject(&mut self, index: usize, field: Option<String>, error: String) -> Result<Option<BadRecord>> {
        let open = self.open.lock();
        Ok(open.as_ref().zip(self.good.get(index)).map(|(open, &row)| self.describe(open, row, field, error)))
    }

    fn remaining(&self) -> Split {
        self.file_rows.map_or_else(|| self.position.unread(), |rows| split(&self.position, &self.file, rows))
    }

    fn seeks(&self) -> bool {
        true
    }
}

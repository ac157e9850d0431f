//! The end of a file, which has its schema and says where its row groups are.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Schema};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::ParquetStatisticsPolicy::SkipAll;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};
use tidemill_budget::{Account, Reservation};
use tidemill_storage::Storage;

use super::shape::Shape;
use super::{damaged, decoding, thrift};
use crate::store::{self, InputFile};
use crate::{Error, Result};

const MAX_BYTES: u64 = 64 << 20;
/// Most footers are shorter than this, and so take one request.
const LIKELY_BYTES: u64 = 64 << 10;
/// A list or a map takes two levels.
const MAX_SCHEMA_DEPTH: usize = 100;
/// What a footer takes once it is parsed, for each of its bytes, until that can be measured.
const GROWTH: usize = 8;

pub struct Footer {
    pub metadata: Arc<ParquetMetaData>,
    /// The rows of each group, counted from the file's first.
    pub groups: Vec<Range<u64>>,
    _memory: Reservation,
}

impl Footer {
    pub fn read(storage: &Storage, file: &InputFile, memory: &Account) -> Result<Self> {
        let refusal = |problem: &str| Error::Failed(format!("cannot read {}: {problem}", file.path));
        let mut tail = fetch(storage, file, file.size.saturating_sub(LIKELY_BYTES)..file.size)?;
        let length = match tail.last_chunk() {
            Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => u64::from(u32::from_le_bytes([a, b, c, d])),
            Some([_, _, _, _, b'P', b'A', b'R', b'E']) => return Err(refusal("it is encrypted. Decrypt it first")),
            _ if fetch(storage, file, 0..file.size.min(4))? == b"PAR1" => {
                return Err(refusal("it is cut short, or is still being written. Copy or write the file again"));
            }
            _ => {
                return Err(refusal(
                    "it is not Parquet. Read it in its own format, or use a glob such as **/*.parquet",
                ));
            }
        };
        if length + 12 > file.size {
            return Err(damaged(file, "its footer is longer than it is"));
        }
        if length > MAX_BYTES {
            return Err(refusal("its footer is over 64 MiB. Write it with larger row groups, or as several files"));
        }
        let mut memory = memory.reserve(length as usize * GROWTH)?;
        if length + 8 > tail.len() as u64 {
            tail = fetch(storage, file, file.size - 8 - length..file.size)?;
        }
        let bytes = &tail[tail.len() - 8 - length as usize..tail.len() - 8];
        if thrift::schema_depth(bytes).ok_or_else(|| damaged(file, "its footer cannot be parsed"))? > MAX_SCHEMA_DEPTH {
            return Err(refusal(&format!("its schema is nested over {MAX_SCHEMA_DEPTH} deep. Flatten it")));
        }
        let options = ParquetMetaDataOptions::new()
            .with_column_stats_policy(SkipAll)
            .with_encoding_stats_policy(SkipAll)
            .with_size_stats_policy(SkipAll);
        let metadata = decoding(file, || ParquetMetaDataReader::decode_metadata_with_options(bytes, Some(&options)))?;
        memory.resize(metadata.memory_size())?;

        let (mut groups, mut start) = (Vec::new(), 0_u64);
        for group in metadata.row_groups() {
            let end = u64::try_from(group.num_rows()).ok().and_then(|rows| start.checked_add(rows));
            let end = end.ok_or_else(|| damaged(file, "a row group has an impossible number of rows"))?;
            groups.push(std::mem::replace(&mut start, end)..end);
        }
        Ok(Self { metadata: Arc::new(metadata), groups, _memory: memory })
    }

    pub fn rows(&self) -> u64 {
        self.groups.last().map_or(0, |group| group.end)
    }

    /// What the file holds, and how the library is to decode it.
    pub fn schema(&self, file: &InputFile) -> Result<(Shape, ArrowReaderMetadata)> {
        decoding(file, || {
            let described = self.metadata.file_metadata().schema_descr();
            // Leaving out the writer's own Arrow schema leaves one Arrow type for each of Parquet's.
            let fields = parquet_to_arrow_schema(described, None)?.fields;
            let (shape, decoded) = Shape::new(&DataType::Struct(fields), described.columns(), &mut 0);
            let DataType::Struct(fields) = decoded else { unreachable!("a struct is decoded as one") };
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
            ArrowReaderMetadata::try_new(self.metadata.clone(), options).map(|metadata| (shape, metadata))
        })
    }
}

fn fetch(storage: &Storage, file: &InputFile, range: Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    let read = file.read(storage, range).and_then(|mut stored| stored.read_exact(&mut bytes));
    read.map(|()| bytes).map_err(|error| store::unreadable(&file.path, &error))
}

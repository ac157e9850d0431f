//! Writes a guest's values to one Parquet file.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression as Codec;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use tidemill_graph::plan::{self, Compression, SinkConnector};

use super::table::Table;
use crate::decode::Flaw;
use crate::store::Draft;

/// What the library keeps of each column until the footer is written: for each row group, and for each page.
const CHUNK_NOTE_BYTES: usize = 4 << 10;
/// For each column, once it has compressed a page.
const COMPRESSOR_BYTES: usize = 64 << 10;
const ZSTD_COMPRESSOR_BYTES: usize = 1 << 20;
/// Values take several times their own size while they are turned into columns, so that is done in small batches.
const BATCH_BYTES: usize = 128 << 10;

/// What a sink's files have in common.
pub struct Output {
    table: Table,
    compression: Compression,
}

impl Output {
    pub fn new(spec: &plan::Sink, options: &plan::Parquet) -> Result<Self, String> {
        let SinkConnector::Files { gzip, partition_by, .. } = &spec.connector else {
            return Err("Parquet can be written only to files. Name a folder, or choose another format".into());
        };
        if *gzip {
            return Err("a Parquet file is compressed within, not as a whole. Set its compression, not gzip".into());
        }
        let record = spec.record.as_ref().ok_or("a Parquet sink needs the type of its records. Give it one")?;
        let table = Table::new(record, spec.codec, &options.decimals, partition_by)?;
        Ok(Self { table, compression: options.compression.unwrap_or(Compression::Snappy) })
    }

    /// Appends a guest's value in the form that [`Writer::write`] takes.
    pub fn frame(value: &[u8], to: &mut Vec<u8>) {
        to.extend_from_slice(&(value.len() as u32).to_le_bytes());
        to.extend_from_slice(value);
    }
}

pub struct Writer {
    output: Arc<Output>,
    file: ArrowWriter<Draft>,
    /// A row group ends when it takes this much memory.
    group_bytes: usize,
    /// The bytes of the values in the row group that is being made.
    taken: usize,
}

impl Writer {
    pub fn new(output: Arc<Output>, draft: Draft, group_bytes: usize) -> io::Result<Self> {
        let codec = match output.compression {
            Compression::None => Codec::UNCOMPRESSED,
            Compression::Snappy => Codec::SNAPPY,
            Compression::Gzip => Codec::GZIP(Default::default()),
            Compression::Lz4 => Codec::LZ4_RAW,
            Compression::Zstd => Codec::ZSTD(Default::default()),
        };
        let options = ArrowWriterOptions::new()
            .with_properties(WriterProperties::builder().set_compression(codec).build())
            .with_parquet_schema(output.table.stored.clone())
            .with_skip_arrow_metadata(true);
        let file = ArrowWriter::try_new_with_options(draft, output.table.schema.clone(), options).map_err(io_error)?;
        Ok(Self { output, file, group_bytes, taken: 0 })
    }

    pub fn draft(&self) -> &Draft {
        self.file.inner()
    }

    pub fn footprint(&self) -> usize {
        let columns = self.output.table.stored.num_columns();
        let compressor =
            if self.output.compression == Compression::Zstd { ZSTD_COMPRESSOR_BYTES } else { COMPRESSOR_BYTES };
        let notes = (self.file.flushed_row_groups().len() + 1) * columns * CHUNK_NOTE_BYTES;
        self.file.memory_size() + notes + (columns * compressor).min(self.taken)
    }

    /// Takes values that were [framed](Output::frame). One that is not of the sink's type gives `InvalidData`.
    pub fn write(&mut self, mut values: &[u8]) -> io::Result<()> {
        let refused = |flaw: Flaw| io::Error::new(ErrorKind::InvalidData, flaw);
        while !values.is_empty() {
            let (mut rows, before) = (Vec::new(), values.len());
            while let Some((length, rest)) = values.split_first_chunk().filter(|_| before - values.len() < BATCH_BYTES)
            {
                let value;
                (value, values) = rest.split_at(u32::from_le_bytes(*length) as usize);
                rows.push(self.output.table.reader.read(value).map_err(refused)?);
            }
            self.file.write(&self.output.table.batch(&rows).map_err(refused)?).map_err(io_error)?;
            self.taken += before - values.len();
            if self.file.memory_size() >= self.group_bytes {
                self.file.flush().map_err(io_error)?;
            }
            if self.file.in_progress_rows() == 0 {
                self.taken = 0;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<Draft> {
        self.file.into_inner().map_err(io_error)
    }
}

fn io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}

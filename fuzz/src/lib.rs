//! What must hold for any bytes that reach one of our parsers. Each check returns whether they were accepted.
//!
//! The fuzz targets call these, and so do the seeded tests in tests/e2e/parsers.rs.

use std::io;
use std::ops::Range;

use tidemill_frame::{Blobs, Column};
use tidemill_graph::plan::Plan;
use tidemill_graph::{ExecutionGraph, JobGraph, PlanOptions};
use tidemill_snapshot::Metadata;
use tidemill_state::layout::{CellValue, StoredKey};
use tidemill_state::run::{Cursor, RunFile, RunReader, Summary};

/// A frame with the columns of a batch. All that is accepted can be indexed, and survives being written again.
pub fn frame(bytes: &[u8]) -> bool {
    let Ok(columns) = tidemill_frame::read::<3>(bytes) else { return false };
    let mut again = Vec::new();
    tidemill_frame::write(&mut again, &columns);
    assert_eq!(tidemill_frame::read(&again), Ok(columns));

    let (Ok(blobs), Ok(times)) = (Blobs::parse(columns[0], columns[1]), Column::<i64>::parse(columns[2])) else {
        return false;
    };
    assert!(blobs.iter().eq((0..blobs.len()).map(|index| blobs.at(index))));
    assert_eq!(blobs.iter().collect::<Vec<_>>().concat(), columns[1][..blobs.bytes()]);
    assert!(times.iter().eq((0..).map_while(|index| times.get(index))));
    true
}

/// A plan that is accepted can be laid out, and both ends of each channel know of it.
pub fn plan(bytes: &[u8]) -> bool {
    let Some(plan) = str::from_utf8(bytes).ok().and_then(|text| Plan::parse(text).ok()) else { return false };
    plan.jobs.into_iter().all(|job| {
        let Ok(graph) = JobGraph::new(job, &PlanOptions::default()) else { return false };
        let mut chained: Vec<usize> = graph.vertices.iter().flat_map(|vertex| vertex.operators.clone()).collect();
        chained.sort_unstable();
        assert!(chained.into_iter().eq(0..graph.job.operators.len()));

        let execution = ExecutionGraph::new(&graph);
        assert!(execution.subtasks().all(|subtask| execution.slot(subtask) < execution.slots()));
        for edge in &graph.edges {
            for sender in [0, graph.vertices[edge.from].parallelism - 1] {
                let receivers = graph.receivers(edge, sender);
                assert!(!receivers.is_empty() && receivers.end <= graph.vertices[edge.to].parallelism);
                assert!(receivers.into_iter().all(|receiver| graph.senders(edge, receiver).contains(&sender)));
            }
        }
        true
    })
}

/// A snapshot's metadata, as it is and under a header with the right checksum, which a fuzzer would not find.
pub fn metadata(bytes: &[u8]) -> bool {
    let sealed = [format!("tidemill-snapshot 1 {:08x}\n", crc32fast::hash(bytes)).as_bytes(), bytes].concat();
    [bytes, &sealed].into_iter().any(|bytes| {
        let Ok(metadata) = Metadata::decode(bytes, "the file".into()) else { return false };
        assert_eq!(Metadata::decode(&metadata.encode(), "the copy".into()).unwrap(), metadata);
        true
    })
}

/// A run of one block, as it is and as a block that is given its magic number, index and checksums.
pub fn run(bytes: &[u8]) -> bool {
    let index = [bytes.len() as u32, crc32fast::hash(bytes), 0, u32::MAX].map(u32::to_le_bytes);
    let sealed = [b"TMRUN\0\0\x01", bytes, index.as_flattened()].concat();
    [bytes, &sealed].into_iter().any(|file| {
        let checksum = crc32fast::hash(&file[file.len().saturating_sub(size_of_val(&index))..]);
        let summary = Summary { bytes: file.len() as u64, blocks: 1, checksum, ..Summary::default() };
        read_run(file, &summary).is_ok()
    })
}

fn read_run(file: &[u8], summary: &Summary) -> tidemill_state::Result<()> {
    let (mut entries, mut seen) = (RunReader::open(InMemory(file), summary, 0..u32::MAX)?, 0);
    while entries.advance()? {
        let (key, value) = (entries.entry().key, entries.entry().value.unwrap_or_default());
        seen += 1 + key.len() + value.len();
        assert!(seen <= file.len());
        assert!(StoredKey::parse(key).is_none_or(|parsed| parsed.key.len() < key.len()));
        assert!(CellValue::all_of(value).map(|it| it.value.len()).sum::<usize>() <= value.len());
    }
    Ok(())
}

struct InMemory<'a>(&'a [u8]);

impl RunFile for InMemory<'_> {
    fn name(&self) -> String {
        "the run".into()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.len() as u64)
    }

    /// Panics if the reader asks for more than there is.
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        Ok(self.0[range.start as usize..range.end as usize].to_vec())
    }
}

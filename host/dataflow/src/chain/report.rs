//! Reads a report frame: see "Reports" in docs/writing-an-sdk.md.

use tidemill_frame::{Blobs, Column};
use tidemill_state::Partial;
use tidemill_state::layout::CellValue;

use super::Domain;
use crate::error::{Error, Result};
use crate::user_metrics::Update;

pub(crate) enum Entry<'a> {
    /// To the state of the chain's head.
    Change {
        cell: u32,
        change: Change<'a>,
    },
    Highest {
        clock: u32,
        timestamp: i64,
    },
    Ahead {
        records: u64,
    },
    Split {
        news: SplitNews,
        records: u32,
        position: &'a [u8],
    },
    Reject {
        record: u32,
        field: &'a [u8],
        reason: &'a [u8],
    },
    State {
        operator: usize,
        state: u8,
        element: &'a [u8],
    },
    Ready,
    Partial {
        output: usize,
        partial: Partial<'a>,
    },
    Metric(Update<'a>),
    Holding,
}

pub(crate) enum Change<'a> {
    SetTimer(Domain, i64),
    DeleteTimer(Domain, i64),
    Append { state: u8, value: &'a [u8], written: i64 },
    Put { state: u8, key: &'a [u8], value: &'a [u8], written: i64 },
    Remove { state: u8, key: &'a [u8] },
    Clear { state: u8 },
    Value(CellValue<'a>),
    Release,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SplitNews {
    More,
    Wait { millis: i64 },
    End,
}

pub(super) fn read<'a>(frame: &'a [u8], mut apply: impl FnMut(Entry<'a>) -> Result<()>) -> Result<()> {
    let [ops, ports, cells, times, key_ends, keys, value_ends, values] = tidemill_frame::read(frame)?;
    let (cells, times) = (Column::<u32>::parse(cells)?, Column::<i64>::parse(times)?);
    let (keys, values) = (Blobs::parse(key_ends, keys)?, Blobs::parse(value_ends, values)?);
    if [ports.len(), cells.len(), times.len(), keys.len(), values.len()].iter().any(|&length| length != ops.len()) {
        return Err(Error::malformed("a report's columns differ in length"));
    }
    for (index, (key, value)) in keys.iter().zip(values.iter()).enumerate() {
        let (port, cell, time) = (ports[index], cells.at(index), times.at(index));
        let change = |change| Entry::Change { cell, change };
        apply(match (ops[index], port) {
            (0, 0) => change(Change::SetTimer(Domain::Event, time)),
            (0, 1) => change(Change::SetTimer(Domain::Processing, time)),
            (1, 0) => change(Change::DeleteTimer(Domain::Event, time)),
            (1, 1) => change(Change::DeleteTimer(Domain::Processing, time)),
            (2, state) => change(Change::Append { state, value, written: time }),
            (3, state) => change(Change::Put { state, key, value, written: time }),
            (4, state) => change(Change::Remove { state, key }),
            (5, state) => change(Change::Clear { state }),
            (6, state) => change(Change::Value(CellValue { state, written: time, value })),
            (7, _) => change(Change::Release),
            (8, _) => Entry::Highest { clock: cell, timestamp: time },
            (9, _) => Entry::Ahead { records: time.max(0) as u64 },
            (10, 0) => Entry::Split { news: SplitNews::More, records: cell, position: value },
            (10, 1) => Entry::Split { news: SplitNews::Wait { millis: time }, records: cell, position: value },
            (10, 2) => Entry::Split { news: SplitNews::End, records: cell, position: value },
            (11, _) => Entry::Reject { record: cell, field: key, reason: value },
            (12, state) => Entry::State { operator: cell as usize, state, element: value },
            (13, _) => Entry::Ready,
            (14, _) => Entry::Partial { output: cell as usize, partial: Partial { key, time, value } },
            (15, kind) => Entry::Metric(Update { kind, name: value, numbers: key }),
            (16, _) => Entry::Holding,
            (op, port) => return Err(Error::malformed(&format!("no report has op {op} and port {port}"))),
        })?;
    }
    Ok(())
}

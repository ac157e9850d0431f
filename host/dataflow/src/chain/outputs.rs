//! Where the records that leave a guest go: to other tasks, or into sinks.

use std::sync::Arc;

use tidemill_budget::Account;
use tidemill_connectors::{SinkSnapshots, SinkTask, SinkWriter};
use tidemill_frame::{Blobs, Column};
use tidemill_graph::plan::Kind;
use tidemill_protocol::Metrics;
use tidemill_sandbox::Stream;
use tidemill_snapshot::{Run, operator_ids};

use super::{Clock, at, clocks};
use crate::error::{Error, Result};
use crate::exchange::Router;
use crate::{CheckpointOrder, Task};

/// An output frame.
pub(crate) struct Emitted<'a> {
    pub(crate) values: Blobs<'a>,
    pub(crate) timestamps: Column<'a, i64>,
    pub(crate) watermarks: Column<'a, i64>,
    pub(crate) keys: Blobs<'a>,
}

impl<'a> Emitted<'a> {
    pub(super) fn parse(frame: &'a [u8]) -> Result<Self> {
        let [value_ends, values, timestamps, watermarks, key_ends, keys] = tidemill_frame::read(frame)?;
        let emitted = Self {
            values: Blobs::parse(value_ends, values)?,
            timestamps: Column::parse(timestamps)?,
            watermarks: Column::parse(watermarks)?,
            keys: Blobs::parse(key_ends, keys)?,
        };
        let lengths = [emitted.timestamps.len(), emitted.watermarks.len(), emitted.keys.len()];
        if lengths.iter().any(|&length| length != 0 && length != emitted.values.len()) {
            return Err(Error::malformed("an output frame's columns differ in length"));
        }
        Ok(emitted)
    }
}

pub(crate) struct Outputs {
    outputs: Vec<Output>,
    lone_sink: bool,
    ended: bool,
}

pub(super) struct Output {
    /// The operator that it leads to, and its place among that operator's inputs.
    pub(super) operator: usize,
    pub(super) input: usize,
    pub(super) combine: bool,
    target: Target,
}

enum Target {
    Tasks { router: Router, clock: Option<usize> },
    Sink(Sink),
}

struct Sink {
    writer: Box<dyn SinkWriter>,
    /// Parts that are not yet published, each with the first checkpoint that holds it.
    prepared: Vec<(u64, String)>,
    /// How many of the last of them no snapshot holds, so that nobody else could publish them.
    unsaved: usize,
}

impl Outputs {
    pub(super) fn open(task: &Task, chain_clocks: &[Clock], buffers: &Account) -> Result<Self> {
        let graph = task.exchange.graph();
        let vertex = &graph.vertices[task.vertex];
        let mut outputs = Vec::new();
        for &operator in &vertex.operators {
            if let Kind::Sink(sink) = &graph.job.operators[operator].kind {
                let (console, interrupt) = (task.console.clone(), task.control.0.interrupt.clone());
                let id = operator_ids(&graph.job).swap_remove(operator).unwrap_or_default();
                let host = SinkTask {
                    storage: &task.storage,
                    job_id: &task.job_id,
                    subtask: task.subtask,
                    memory: buffers,
                    printer: Arc::new(move |lines| console(Stream::Stdout, lines)),
                    operator: &id,
                    snapshots: SinkSnapshots {
                        shared: task.state.shared.as_deref(),
                        restored: task.restore.as_ref().map(|it| &*it.files),
                        restored_number: task.restore.as_ref().map_or(0, |it| it.number),
                    },
                    cancelled: Arc::new(move || interrupt.is_raised()),
                    confirm: task.confirm.clone(),
                };
                let writer = tidemill_connectors::sink(sink, host).map_err(|it| at(it, operator))?;
                let pending =
                    task.restored(operator).iter().flat_map(|it| &it.pending).map(|it| (0, it.clone())).collect();
                let target = Target::Sink(Sink { writer, prepared: pending, unsaved: 0 });
                outputs.push(Output { operator, input: 0, combine: false, target });
            }
        }
        for edge in graph.edges.iter().filter(|edge| edge.from == task.vertex) {
            let operator = graph.vertices[edge.to].operators[0];
            let sender = graph.job.operators[operator].inputs[edge.input].from;
            let clock = clocks::governing(graph, vertex, chain_clocks, sender);
            let target = Target::Tasks { router: Router::new(task, edge, buffers.clone()), clock };
            outputs.push(Output { operator, input: edge.input, combine: edge.combine, target });
        }
        Ok(Self { outputs, lone_sink: matches!(graph.head(task.vertex).kind, Kind::Sink(_)), ended: false })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter()
    }

    /// Whether the chain is one sink and nothing else, which is then output 0.
    pub(crate) fn is_lone_sink(&self) -> bool {
        self.lone_sink
    }

    /// The bad records that the sinks have dropped since this was last called.
    pub(super) fn take_skipped(&mut self) -> u64 {
        let skipped =
            |it: &mut Output| if let Target::Sink(sink) = &mut it.target { sink.writer.take_skipped() } else { 0 };
        self.outputs.iter_mut().map(skipped).sum()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended
    }

    pub(crate) fn send(&mut self, output: u32, emitted: &Emitted<'_>, metrics: &mut Metrics) -> Result<()> {
        let output = self.outputs.get_mut(output as usize).ok_or_else(|| Error::malformed("no such output"))?;
        if self.ended && !emitted.values.is_empty() {
            return Err(Error::failed("the job emitted a record after the end of its output"));
        }
        let (count, bytes) = (emitted.values.len() as u64, (emitted.values.bytes() + emitted.keys.bytes()) as u64);
        let sent = match &mut output.target {
            Target::Tasks { router, .. } => router.send(emitted).map(|()| {
                metrics.records_out += count;
                metrics.bytes_out += bytes;
            }),
            Target::Sink(sink) => {
                metrics.records_written += count;
                metrics.bytes_written += bytes;
                sink.writer.write(emitted.values, emitted.timestamps).map_err(Error::from)
            }
        };
        sent.map_err(|error| error.at(output.operator))
    }

    /// `read` gives a clock's watermark and whether it is idle.
    pub(super) fn flush(&mut self, read: impl Fn(Option<usize>) -> (i64, bool)) -> Result<()> {
        self.each(|target| match target {
            Target::Tasks { router, clock } => {
                let (watermark, idle) = read(*clock);
                router.flush(watermark, idle)
            }
            Target::Sink(sink) => Ok(sink.writer.flush()?),
        })
    }

    /// Follows a flush. Makes the sinks' output so far ready to be published.
    pub(crate) fn barrier(&mut self, order: &Arc<CheckpointOrder>) -> Result<()> {
        // Downstream need not wait for the sinks' disks.
        self.each(|target| if let Target::Tasks { router, .. } = target { router.barrier(order) } else { Ok(()) })?;
        self.prepare(order.number)
    }

    /// Ends the channels. The sinks' last output belongs to the checkpoints from `number` on.
    pub(crate) fn end(&mut self, number: u64) -> Result<()> {
        self.ended = true;
        self.each(|target| if let Target::Tasks { router, .. } = target { router.end() } else { Ok(()) })?;
        self.prepare(number)
    }

    /// Each sink's unpublished parts and their files, for a snapshot. From now on a failure leaves them in place.
    pub(crate) fn hand_over_pending(&mut self) -> impl Iterator<Item = (usize, Vec<String>, Vec<Run>)> {
        self.outputs.iter_mut().filter_map(|output| {
            let Target::Sink(sink) = &mut output.target else { return None };
            sink.unsaved = 0;
            let parts: Vec<_> = sink.prepared.iter().map(|(_, part)| part.clone()).collect();
            let files = parts.iter().filter_map(|part| sink.writer.file_of(part)).collect();
            Some((output.operator, parts, files))
        })
    }

    /// Publishes the output of the checkpoints up to `number`.
    pub(crate) fn commit(&mut self, number: u64) -> Result<()> {
        self.each(|target| {
            let Target::Sink(sink) = target else { return Ok(()) };
            let due = sink.prepared.partition_point(|&(first, _)| first <= number);
            sink.unsaved = sink.unsaved.min(sink.prepared.len() - due);
            Ok(sink.prepared.drain(..due).try_for_each(|(_, part)| sink.writer.commit(&part))?)
        })
    }

    fn prepare(&mut self, number: u64) -> Result<()> {
        self.each(|target| {
            let Target::Sink(sink) = target else { return Ok(()) };
            let parts = sink.writer.prepare()?;
            sink.writer.passed(number);
            sink.unsaved += parts.len();
            sink.prepared.extend(parts.into_iter().map(|part| (number, part)));
            Ok(())
        })
    }

    fn each(&mut self, mut act: impl FnMut(&mut Target) -> Result<()>) -> Result<()> {
        self.outputs.iter_mut().try_for_each(|it| act(&mut it.target).map_err(|error| error.at(it.operator)))
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        for (_, part) in self.prepared.iter().rev().take(self.unsaved) {
            // The task is failing for another reason, and what stays behind is hidden from readers.
            _ = self.writer.abort(part);
        }
    }
}

//! A task's hold on its input channels. It gives senders on other TaskManagers credit for what it takes.

use std::sync::Arc;
use std::task::Waker;

use tidemill_graph::Subtask;
use tidemill_graph::plan::Partitioning;
use tidemill_network::{Inlet, Wanted};

use super::remote::{Arrivals, CREDIT};
use super::{BATCHES_A_CHANNEL, Gate, Message, batch_bytes};
use crate::Task;
use crate::batch_size::BatchSize;

/// Credit goes back for several batches at once, since each return costs both sides a system call and a wake-up.
const CREDIT_AT_ONCE: usize = CREDIT / 3;

pub(crate) struct Intake {
    gate: Arc<Gate>,
    /// For each channel from another TaskManager, with the batches that were taken and not yet credited.
    inlets: Vec<Option<(Inlet, usize)>>,
    batch_records: usize,
}

impl Intake {
    pub(crate) fn open(task: &Task) -> Self {
        let (exchange, graph) = (&task.exchange, task.exchange.graph());
        let (gate, account) =
            (exchange.gate(task.vertex, task.subtask), format!("the input of '{}'", task.vertex().name));
        let account = task.budget.account(account);
        // At worst a slot holds a subtask of every vertex.
        let channels: usize = graph.edges.iter().map(|edge| graph.senders(edge, 0).len()).sum();
        let wanted = Wanted {
            records: BatchSize::FIRST,
            bytes: batch_bytes(&task.budget, channels * CREDIT / BATCHES_A_CHANNEL),
        };
        let mut inlets = Vec::new();
        for edge in exchange.inputs(task.vertex) {
            for index in graph.senders(edge, task.subtask) {
                let inlet = exchange.far(Subtask { vertex: edge.from, index }).map(|far| {
                    let arrivals = Arrivals {
                        gate: gate.clone(),
                        channel: inlets.len(),
                        keyed: edge.partitioning == Partitioning::Hash,
                        mailbox: task.control.0.clone(),
                        account: account.clone(),
                    };
                    far.inlet(Subtask { vertex: task.vertex, index: task.subtask }, arrivals, wanted)
                });
                inlets.push(inlet.map(|inlet| (inlet, 0)));
            }
        }
        Self { gate, inlets, batch_records: BatchSize::FIRST }
    }

    pub(crate) fn ask_for_batches_of(&mut self, records: usize) {
        if std::mem::replace(&mut self.batch_records, records) != records {
            self.gate.ask_for_batches_of(records);
        }
    }

    /// Takes a message from a channel that is `wanted`. If there is none, wakes `receiver` when another comes.
    pub(crate) fn take(&mut self, wanted: impl Fn(usize) -> bool, receiver: &Waker) -> Option<(usize, Message)> {
        let (channel, message) = self.gate.take(wanted, receiver)?;
        if let (Some((inlet, owed)), Message::Batch(batch)) = (&mut self.inlets[channel], &message) {
            *owed += batch.sent;
            if *owed >= CREDIT_AT_ONCE {
                inlet.grant(std::mem::take(owed), self.batch_records);
            }
        }
        Some((channel, message))
    }
}

//! A job's subtasks and the slots that they share. Channels are never listed: [`JobGraph::receivers`] computes them.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::JobGraph;
use crate::disjoint::DisjointSets;

/// One of the parallel instances of a vertex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Subtask {
    pub vertex: usize,
    pub index: u32,
}

/// Numbers a job's subtasks and slots from 0. Its size depends only on the number of vertices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExecutionGraph {
    vertices: Vec<Placement>,
    slots: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Placement {
    numbers: Range<usize>,
    first_slot: usize,
}

impl ExecutionGraph {
    pub fn new(graph: &JobGraph) -> Self {
        let (mut first_slots, mut slots) = (BTreeMap::new(), 0);
        for (group, size) in graph.slots_by_group() {
            first_slots.insert(group, slots);
            slots += size as usize;
        }
        let (mut vertices, mut next) = (Vec::new(), 0);
        for vertex in &graph.vertices {
            let numbers = next..next + vertex.parallelism as usize;
            next = numbers.end;
            vertices.push(Placement { numbers, first_slot: first_slots[vertex.slot_sharing_group.as_str()] });
        }
        Self { vertices, slots }
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    /// In the order of their numbers.
    pub fn subtasks(&self) -> impl Iterator<Item = Subtask> {
        (0..self.vertices.len()).flat_map(|vertex| self.subtasks_of(vertex))
    }

    pub fn subtasks_of(&self, vertex: usize) -> impl Iterator<Item = Subtask> + use<> {
        (0..self.vertices[vertex].numbers.len() as u32).map(move |index| Subtask { vertex, index })
    }

    /// `None` if the job has no such subtask.
    pub fn number(&self, subtask: Subtask) -> Option<usize> {
        self.vertices.get(subtask.vertex)?.numbers.clone().nth(subtask.index as usize)
    }

    /// The sets of subtasks that channels join, directly or not, and that therefore restart together.
    pub fn regions(&self, graph: &JobGraph) -> Vec<Vec<Subtask>> {
        let mut sets = DisjointSets::new(graph.subtasks() as usize);
        for edge in &graph.edges {
            let (senders, receivers) = (&self.vertices[edge.from].numbers, &self.vertices[edge.to].numbers);
            for (index, sender) in (0..).zip(senders.clone()) {
                sets.join(sender, receivers.start + graph.receivers(edge, index).start as usize);
            }
            for (index, receiver) in (0..).zip(receivers.clone()) {
                sets.join(receiver, senders.start + graph.senders(edge, index).start as usize);
            }
        }
        let mut regions: BTreeMap<usize, Vec<Subtask>> = BTreeMap::new();
        for (number, subtask) in self.subtasks().enumerate() {
            regions.entry(sets.least(number)).or_default().push(subtask);
        }
        regions.into_values().collect()
    }

    /// Subtasks with one index share a slot, so a forward edge within a group stays in it.
    pub fn slot(&self, subtask: Subtask) -> usize {
        self.vertices[subtask.vertex].first_slot + subtask.index as usize
    }
}

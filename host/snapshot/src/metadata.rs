//! The document that makes a set of runs a snapshot. What is written here must be read by every later release.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidemill_graph::plan::Kind;
use tidemill_graph::{JobGraph, Subtask};

use crate::{Assignment, Error, Result, Run, operator_ids};

const MAGIC: &str = "tidemill-snapshot";
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Metadata {
    pub kind: SnapshotKind,
    /// Rises through the life of a job and of those restored from it.
    pub number: u64,
    pub job_id: String,
    pub job_name: String,
    /// Milliseconds since 1970.
    pub taken_at: i64,
    /// The number of key groups.
    pub max_parallelism: u32,
    pub operators: Vec<OperatorState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SnapshotKind {
    /// Its runs are in the job's shared folder.
    Checkpoint,
    /// Its runs are beside it.
    Savepoint,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct OperatorState {
    pub id: String,
    pub name: String,
    /// Holds each state's name, codec and type, and a window's parameters.
    pub kind: Kind,
    /// As earlier versions of the job had it. Values are rewritten only when they change, so some may still be so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Kind>,
    pub subtasks: Vec<Part>,
}

/// One subtask's share of an operator's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct Part {
    /// Whether its input had ended.
    #[serde(skip_serializing_if = "is_default")]
    pub finished: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub watermark: Option<i64>,
    /// A source's, unless they have ended.
    #[serde(skip_serializing_if = "is_default")]
    pub splits: Vec<SplitState>,
    /// Keyed state, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub runs: Vec<Run>,
    /// What the combiners before a window held for it. They are of any key group, whichever subtask lists them.
    #[serde(skip_serializing_if = "is_default")]
    pub partials: Vec<Run>,
    /// The last number that was given to a row or a list element.
    #[serde(skip_serializing_if = "is_default")]
    pub sequence: u64,
    /// The elements of operator and broadcast states. An entry's group is the state's number.
    #[serde(skip_serializing_if = "is_default")]
    pub lists: Option<Run>,
    /// Whether a function that waits for its broadcast input has stopped waiting.
    #[serde(skip_serializing_if = "is_default")]
    pub broadcast_loaded: bool,
    /// What a sink has prepared, and publishes once the snapshot is complete.
    #[serde(skip_serializing_if = "is_default")]
    pub pending: Vec<String>,
    /// The files that those parts are in, if the sink keeps them in the snapshot. They know them by name.
    #[serde(skip_serializing_if = "is_default")]
    pub held: Vec<Run>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct SplitState {
    pub position: String,
    pub size: Option<u64>,
    /// Its highest timestamp for each event-time operator in the source's chain.
    pub highest: Vec<i64>,
    /// Whether it has no records, and only watches for other splits.
    #[serde(skip_serializing_if = "is_default")]
    pub watches: bool,
}

/// What a task answers a checkpoint with, once its files are durable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskSnapshot {
    /// By operator: those of its chain, and the windows for which it holds partials.
    pub parts: BTreeMap<usize, Part>,
    /// A file that is being written for a later checkpoint, and must not be taken for litter.
    pub reserved: Option<String>,
    /// Of the files that were written for this checkpoint.
    pub uploaded_bytes: u64,
    /// How long the task stood still, and how long it waited for the last barrier after the first.
    pub pause_micros: u64,
    pub alignment_micros: u64,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Part {
    pub fn files(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().chain(&self.partials).chain(&self.lists).chain(&self.held)
    }
}

impl OperatorState {
    /// Gathers the answers of all of a job's tasks. `restored` is how the job began, if from a snapshot.
    pub fn gather<'a>(
        graph: &JobGraph,
        tasks: impl IntoIterator<Item = (Subtask, &'a TaskSnapshot)>,
        restored: Option<&Assignment>,
    ) -> Vec<Self> {
        let mut states: Vec<Option<Self>> = Vec::new();
        for (index, (operator, id)) in graph.job.operators.iter().zip(operator_ids(&graph.job)).enumerate() {
            let earlier = restored.map(|it| it.earlier_kinds(index)).unwrap_or_default();
            let (name, kind) = (operator.name.clone(), operator.kind.clone());
            states.push(id.map(|id| Self { id, name, kind, earlier, subtasks: Vec::new() }));
        }
        let tasks = Vec::from_iter(tasks);
        for &(subtask, snapshot) in &tasks {
            let vertex = &graph.vertices[subtask.vertex];
            for &operator in &vertex.operators {
                let Some(state) = &mut states[operator] else { continue };
                state.subtasks.resize_with(vertex.parallelism as usize, Part::default);
                state.subtasks[subtask.index as usize] = snapshot.parts.get(&operator).cloned().unwrap_or_default();
            }
        }
        for (sender, snapshot) in tasks {
            for (&window, part) in snapshot.parts.iter().filter(|(_, part)| !part.partials.is_empty()) {
                let Some(Some(Self { subtasks, .. })) = states.get_mut(window) else { continue };
                let place = sender.index as usize % subtasks.len();
                subtasks[place].partials.extend_from_slice(&part.partials);
            }
        }
        states.into_iter().flatten().collect()
    }

    pub fn files(&self) -> impl Iterator<Item = &Run> {
        self.subtasks.iter().flat_map(Part::files)
    }
}

impl Metadata {
    pub fn files(&self) -> impl Iterator<Item = &Run> {
        self.operators.iter().flat_map(OperatorState::files)
    }

    /// A line with the version and a checksum, then JSON.
    pub fn encode(&self) -> Vec<u8> {
        let json = serde_json::to_string(self).expect("metadata has only string keys");
        format!("{MAGIC} {VERSION} {:08x}\n{json}", crc32fast::hash(json.as_bytes())).into_bytes()
    }

    pub fn decode(bytes: &[u8], file: String) -> Result<Self> {
        let damaged = |problem: &str| tidemill_state::Error::Damaged { file: file.clone(), problem: problem.into() };
        let parsed = str::from_utf8(bytes).ok().and_then(|text| {
            let (header, json) = text.split_once('\n')?;
            let (version, checksum) = header.strip_prefix(MAGIC)?.strip_prefix(' ')?.split_once(' ')?;
            Some((version.parse::<u32>().ok().filter(|&it| it > 0)?, u32::from_str_radix(checksum, 16).ok()?, json))
        });
        let (version, checksum, json) = parsed.ok_or_else(|| damaged("it is not a Tidemill snapshot's metadata"))?;
        if version > VERSION {
            return Err(Error::TooNew { file, found: version, known: VERSION });
        }
        if crc32fast::hash(json.as_bytes()) != checksum {
            return Err(damaged("it does not match its checksum").into());
        }
        let metadata: Self = serde_json::from_str(json).map_err(|error| damaged(&error.to_string()))?;
        if metadata.max_parallelism == 0 || metadata.operators.iter().any(|operator| operator.subtasks.is_empty()) {
            return Err(damaged("it has no key groups, or an operator with no subtasks").into());
        }
        Ok(metadata)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_and_later_versions_are_named() {
        let metadata = Metadata {
            kind: SnapshotKind::Savepoint,
            number: 7,
            job_id: "id".into(),
            job_name: "name".into(),
            taken_at: 1,
            max_parallelism: 128,
            operators: Vec::new(),
        };
        let (bytes, decode) = (metadata.encode(), |bytes: &[u8]| Metadata::decode(bytes, "the-file".into()));
        assert_eq!(decode(&bytes).unwrap(), metadata);
        for place in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[place] ^= 1;
            for damaged in [&flipped, &bytes[..place]] {
                assert!(decode(damaged).unwrap_err().to_string().starts_with("the-file is damaged"));
            }
        }
        let later = String::from_utf8(bytes).unwrap().replacen(" 1 ", " 2 ", 1);
        assert!(decode(later.as_bytes()).unwrap_err().to_string().contains("format version 2"));
    }
}

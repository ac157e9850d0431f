//! Flink's shapes for checkpoints. Sizes are in bytes, and durations in milliseconds unless their names say otherwise.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use tidemill_config::Config;
use tidemill_state::BackendKind;
use utoipa::ToSchema;

use crate::JobReport;
use crate::machine::{AnswerRecord, CheckpointRecord, Progress};
use crate::rest::tasks;

#[derive(Serialize, ToSchema)]
pub struct Checkpoints {
    counts: CheckpointCounts,
    summary: CheckpointSummary,
    latest: LatestCheckpoints,
    /// Latest first.
    history: Vec<Checkpoint>,
}

#[derive(Serialize, ToSchema)]
struct CheckpointCounts {
    restored: u64,
    total: u64,
    in_progress: u64,
    completed: u64,
    failed: u64,
}

#[derive(Serialize, ToSchema)]
struct CheckpointSummary {
    checkpointed_size: Spread,
    state_size: Spread,
    end_to_end_duration: Spread,
}

#[derive(Serialize, ToSchema)]
struct Spread {
    min: u64,
    max: u64,
    avg: u64,
    p50: u64,
    p90: u64,
    p95: u64,
    p99: u64,
    p999: u64,
}

#[derive(Serialize, ToSchema)]
struct LatestCheckpoints {
    completed: Option<Checkpoint>,
    savepoint: Option<Checkpoint>,
    failed: Option<Checkpoint>,
    restored: Option<Restored>,
}

#[derive(Serialize, ToSchema)]
struct Restored {
    id: u64,
    restore_timestamp: i64,
    is_savepoint: bool,
    external_path: String,
}

/// Of a whole checkpoint, or of one vertex's part in it.
#[derive(Serialize, ToSchema)]
struct CheckpointFigures {
    id: u64,
    /// `IN_PROGRESS`, `COMPLETED` or `FAILED`.
    status: &'static str,
    latest_ack_timestamp: i64,
    /// The bytes that were written for it.
    checkpointed_size: u64,
    /// The bytes of all its files.
    state_size: u64,
    end_to_end_duration: u64,
    num_subtasks: usize,
    num_acknowledged_subtasks: usize,
}

#[derive(Serialize, ToSchema)]
pub struct Checkpoint {
    #[serde(rename = "className")]
    class_name: String,
    #[serde(flatten)]
    figures: CheckpointFigures,
    is_savepoint: bool,
    checkpoint_type: &'static str,
    trigger_timestamp: i64,
    /// The longest that a task stood still.
    max_pause_micros: u64,
    /// The longest that a task waited between its first barrier and its last.
    max_alignment_micros: u64,
    /// By the id of a vertex. Empty in a list.
    tasks: BTreeMap<String, CheckpointFigures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    external_path: Option<String>,
    /// Whether it has made way for later ones.
    discarded: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_timestamp: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct CheckpointOfSubtasks {
    #[serde(flatten)]
    figures: CheckpointFigures,
    summary: CheckpointSummary,
    subtasks: Vec<CheckpointOfSubtask>,
}

#[derive(Serialize, ToSchema)]
struct CheckpointOfSubtask {
    #[serde(rename = "className")]
    class_name: &'static str,
    status: &'static str,
    index: u32,
    ack_timestamp: i64,
    end_to_end_duration: u64,
    checkpointed_size: u64,
    state_size: u64,
    pause_micros: u64,
    alignment_micros: u64,
}

#[derive(Serialize, ToSchema)]
pub struct CheckpointConfig {
    mode: &'static str,
    /// The greatest 64-bit integer if it takes none unasked.
    interval: u64,
    timeout: u64,
    min_pause: u64,
    max_concurrent: u32,
    externalization: Externalization,
    state_backend: &'static str,
    checkpoint_storage: &'static str,
    unaligned_checkpoints: bool,
    tolerable_failed_checkpoints: u32,
    checkpoints_after_tasks_finish: bool,
    state_changelog_enabled: bool,
}

#[derive(Serialize, ToSchema)]
struct Externalization {
    enabled: bool,
    delete_on_cancellation: bool,
}

impl Checkpoints {
    pub fn new(report: &JobReport, retained: u32) -> Self {
        let history = &report.checkpoints;
        let completed = || history.recent.iter().filter(|it| matches!(it.progress, Progress::Completed(_)));
        let in_progress = history.recent.iter().filter(|it| it.progress == Progress::Underway).count() as u64;
        let describe = |record: &CheckpointRecord| Checkpoint::new(report, retained, record);
        Self {
            counts: CheckpointCounts {
                restored: history.restores,
                total: history.completed + history.failed + in_progress,
                in_progress,
                completed: history.completed,
                failed: history.failed,
            },
            summary: CheckpointSummary {
                checkpointed_size: Spread::of(completed().map(|it| it.uploaded_bytes)),
                state_size: Spread::of(completed().map(|it| it.bytes)),
                end_to_end_duration: Spread::of(completed().map(|it| millis(it.duration))),
            },
            latest: LatestCheckpoints {
                completed: completed().find(|it| !it.is_savepoint).map(describe),
                savepoint: completed().find(|it| it.is_savepoint).map(describe),
                failed: history.recent.iter().find(|it| matches!(it.progress, Progress::Failed(_))).map(describe),
                restored: history.restored.as_ref().map(|it| Restored {
                    id: it.number,
                    restore_timestamp: it.at,
                    is_savepoint: it.is_savepoint,
                    external_path: it.location.clone(),
                }),
            },
            history: history.recent.iter().map(describe).collect(),
        }
    }
}

impl Checkpoint {
    pub fn new(report: &JobReport, retained: u32, record: &CheckpointRecord) -> Self {
        let (ended, is_kept) = (record.began + millis(record.duration) as i64, |it: &CheckpointRecord| {
            !it.is_savepoint && matches!(it.progress, Progress::Completed(_))
        });
        let later = report.checkpoints.recent.iter().filter(|it| it.number > record.number && is_kept(it)).count();
        let (external_path, failure_message) = match &record.progress {
            Progress::Underway => (None, None),
            Progress::Completed(location) => (Some(location.clone()), None),
            Progress::Failed(cause) => (None, Some(cause.clone())),
        };
        Self {
            class_name: status(record).to_lowercase(),
            figures: CheckpointFigures {
                id: record.number,
                status: status(record),
                latest_ack_timestamp: if external_path.is_some() { ended } else { -1 },
                checkpointed_size: record.uploaded_bytes,
                state_size: record.bytes,
                end_to_end_duration: millis(record.duration),
                num_subtasks: if external_path.is_some() { record.answers } else { report.tasks.len() },
                num_acknowledged_subtasks: record.answers,
            },
            is_savepoint: record.is_savepoint,
            checkpoint_type: if record.is_savepoint { "SAVEPOINT" } else { "CHECKPOINT" },
            trigger_timestamp: record.began,
            max_pause_micros: record.pause.as_micros() as u64,
            max_alignment_micros: record.alignment.as_micros() as u64,
            tasks: BTreeMap::new(),
            external_path,
            discarded: is_kept(record) && later >= retained as usize,
            failure_timestamp: failure_message.is_some().then_some(ended),
            failure_message,
        }
    }

    pub fn with_vertices(self, report: &JobReport, record: &CheckpointRecord) -> Self {
        let graph = &report.spec.graph;
        let part = |vertex| Some((tasks::vertex_id(graph, vertex), figures(record, answers(record, vertex))?));
        Self { tasks: (0..graph.vertices.len()).filter_map(part).collect(), ..self }
    }
}

impl CheckpointOfSubtasks {
    pub fn new(record: &CheckpointRecord, vertex: usize) -> Option<Self> {
        let answers = answers(record, vertex);
        let subtasks = answers.iter().map(|answer| CheckpointOfSubtask {
            class_name: "completed",
            status: "completed",
            index: answer.subtask.index,
            ack_timestamp: record.began + millis(answer.duration) as i64,
            end_to_end_duration: millis(answer.duration),
            checkpointed_size: answer.uploaded_bytes,
            state_size: answer.bytes,
            pause_micros: answer.pause.as_micros() as u64,
            alignment_micros: answer.alignment.as_micros() as u64,
        });
        let summary = CheckpointSummary {
            checkpointed_size: Spread::of(answers.iter().map(|it| it.uploaded_bytes)),
            state_size: Spread::of(answers.iter().map(|it| it.bytes)),
            end_to_end_duration: Spread::of(answers.iter().map(|it| millis(it.duration))),
        };
        Some(Self { figures: figures(record, answers)?, summary, subtasks: subtasks.collect() })
    }
}

impl CheckpointConfig {
    pub fn new(config: &Config) -> Self {
        Self {
            mode: "exactly_once",
            interval: config.timing.interval.map_or(i64::MAX as u64, millis),
            timeout: millis(config.timing.timeout),
            min_pause: millis(config.timing.min_pause),
            max_concurrent: 1,
            externalization: Externalization { enabled: true, delete_on_cancellation: config.deletes_on_cancel },
            state_backend: match config.backend {
                BackendKind::HashMap => "HashMapStateBackend",
                BackendKind::RocksDb => "EmbeddedRocksDBStateBackend",
            },
            checkpoint_storage: "FileSystemCheckpointStorage",
            unaligned_checkpoints: false,
            tolerable_failed_checkpoints: 0,
            checkpoints_after_tasks_finish: true,
            state_changelog_enabled: false,
        }
    }
}

impl Spread {
    fn of(values: impl Iterator<Item = u64>) -> Self {
        let mut values: Vec<_> = values.collect();
        values.sort_unstable();
        let at = |per_mille: usize| {
            values.get((values.len() * per_mille).div_ceil(1000).saturating_sub(1)).map_or(0, |it| *it)
        };
        let avg = values.iter().sum::<u64>() / values.len().max(1) as u64;
        Self { min: at(0), max: at(1000), avg, p50: at(500), p90: at(900), p95: at(950), p99: at(990), p999: at(999) }
    }
}

fn answers(record: &CheckpointRecord, vertex: usize) -> &[AnswerRecord] {
    let before = |vertex| record.tasks.partition_point(|answer| answer.subtask.vertex < vertex);
    &record.tasks[before(vertex)..before(vertex + 1)]
}

fn figures(record: &CheckpointRecord, answers: &[AnswerRecord]) -> Option<CheckpointFigures> {
    let duration = millis(answers.iter().map(|answer| answer.duration).max()?);
    Some(CheckpointFigures {
        id: record.number,
        status: status(record),
        latest_ack_timestamp: record.began + duration as i64,
        checkpointed_size: answers.iter().map(|answer| answer.uploaded_bytes).sum(),
        state_size: answers.iter().map(|answer| answer.bytes).sum(),
        end_to_end_duration: duration,
        num_subtasks: answers.len(),
        num_acknowledged_subtasks: answers.len(),
    })
}

fn status(record: &CheckpointRecord) -> &'static str {
    match record.progress {
        Progress::Underway => "IN_PROGRESS",
        Progress::Completed(_) => "COMPLETED",
        Progress::Failed(_) => "FAILED",
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

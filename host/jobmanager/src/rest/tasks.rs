//! What the descriptions of jobs, vertices and subtasks have in common.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;
use tidemill_graph::JobGraph;
use tidemill_protocol::{Metrics, Outcome};
use utoipa::ToSchema;

use super::Refusal;
use crate::machine::{Phase, TaskReport};
use crate::{JobHandle, JobReport, now_millis};

/// Flink's. A vertex has the first that any of its subtasks has.
const STATES: [&str; 10] = [
    "FAILED",
    "CANCELING",
    "CANCELED",
    "CREATED",
    "SCHEDULED",
    "DEPLOYING",
    "INITIALIZING",
    "RECONCILING",
    "RUNNING",
    "FINISHED",
];

pub fn state(report: &JobReport, task: &TaskReport) -> &'static str {
    match (task.phase, &task.outcome) {
        (Phase::Ended, Some(Outcome::Finished)) => "FINISHED",
        (Phase::Ended, Some(Outcome::Cancelled)) => "CANCELED",
        (Phase::Ended, _) => "FAILED",
        // A JobManager that has restarted knows only how the job ended.
        _ if report.has_ended() && report.status.name() == "FINISHED" => "FINISHED",
        _ if report.has_ended() => "CANCELED",
        _ if task.is_cancelling => "CANCELING",
        (Phase::Waiting, _) => "SCHEDULED",
        (Phase::Deploying, _) => "INITIALIZING",
        (Phase::Running | Phase::Drained, _) => "RUNNING",
    }
}

pub fn joint_state(report: &JobReport, tasks: &[TaskReport]) -> &'static str {
    STATES.into_iter().find(|&name| tasks.iter().any(|task| state(report, task) == name)).unwrap_or("CREATED")
}

/// How often each state occurs, even if never.
pub fn count(states: impl IntoIterator<Item = &'static str>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::from(STATES.map(|name| (name, 0)));
    states.into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
    counts.into_iter().map(|(name, count)| (name.into(), count)).collect()
}

/// 32 hex digits, which a rescale does not change.
pub fn vertex_id(graph: &JobGraph, vertex: usize) -> String {
    hashed(&format!("{} {}", graph.vertices[vertex].operators[0], graph.head(vertex).name))
}

pub fn hashed(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..32].into()
}

pub fn find_vertex(report: &JobReport, id: &str) -> Result<usize, Refusal> {
    let graph = &report.spec.graph;
    let found = (0..graph.vertices.len()).find(|&vertex| vertex_id(graph, vertex).eq_ignore_ascii_case(id));
    found.ok_or_else(|| Refusal::not_found(format!("job {} has no vertex {id:?}", report.job)))
}

pub fn of_vertex(tasks: &[TaskReport], vertex: usize) -> &[TaskReport] {
    &tasks[places(tasks, vertex)]
}

/// Where a vertex's subtasks are among all.
pub fn places(tasks: &[TaskReport], vertex: usize) -> Range<usize> {
    let before = |vertex| tasks.partition_point(|task| task.subtask.vertex < vertex);
    before(vertex)..before(vertex + 1)
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Span {
    pub start_time: i64,
    pub end_time: i64,
    pub duration: i64,
}

impl Span {
    pub fn new(start: Option<i64>, end: Option<i64>) -> Self {
        let duration = start.map_or(-1, |start| (end.unwrap_or_else(now_millis) - start).max(0));
        Self { start_time: start.unwrap_or(-1), end_time: end.unwrap_or(-1), duration }
    }

    pub fn of_job(job: &JobHandle, report: &JobReport) -> Self {
        Self::new(Some(job.submitted()), report.has_ended().then(|| report.changed()))
    }

    pub fn of_tasks(tasks: &[TaskReport]) -> Self {
        let end = tasks.iter().try_fold(0, |latest, task| Some(task.ended?.max(latest)));
        Self::new(tasks.iter().filter_map(|task| task.deployed).min(), end)
    }
}

/// What went between tasks. The times are in milliseconds.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct IoMetrics {
    read_bytes: u64,
    read_bytes_complete: bool,
    write_bytes: u64,
    write_bytes_complete: bool,
    read_records: u64,
    read_records_complete: bool,
    write_records: u64,
    write_records_complete: bool,
    accumulated_backpressured_time: u64,
    accumulated_idle_time: u64,
    accumulated_busy_time: u64,
}

impl IoMetrics {
    pub fn of(tasks: &[TaskReport]) -> Self {
        let sum: Metrics = tasks.iter().map(|task| task.metrics).sum();
        let is_complete = tasks.iter().all(|task| task.phase >= Phase::Running);
        Self {
            read_bytes: sum.bytes_in,
            read_bytes_complete: is_complete,
            write_bytes: sum.bytes_out,
            write_bytes_complete: is_complete,
            read_records: sum.records_in,
            read_records_complete: is_complete,
            write_records: sum.records_out,
            write_records_complete: is_complete,
            accumulated_backpressured_time: sum.backpressured_micros / 1000,
            accumulated_idle_time: sum.idle_micros / 1000,
            accumulated_busy_time: sum.busy_micros / 1000,
        }
    }
}

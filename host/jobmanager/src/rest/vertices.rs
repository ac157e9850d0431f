//! Describes a vertex and its subtasks.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Path;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::tasks::{self, IoMetrics, Span};
use super::{Answer, Caller, Routes};
use crate::machine::TaskReport;
use crate::{JobReport, now_millis};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(vertex_details))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct VertexDetails {
    id: String,
    name: String,
    parallelism: u32,
    max_parallelism: u32,
    now: i64,
    subtasks: Vec<SubtaskDetails>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct SubtaskDetails {
    subtask: u32,
    status: &'static str,
    attempt: u32,
    /// Where its TaskManager takes records, or `(unassigned)`.
    endpoint: String,
    taskmanager_id: String,
    #[serde(flatten)]
    span: Span,
    metrics: IoMetrics,
    /// The milliseconds that it has spent `INITIALIZING` and `RUNNING`.
    status_duration: BTreeMap<String, i64>,
}

/// A vertex, which is a chain of operators, and its subtasks
#[utoipa::path(get, path = "/jobs/{job}/vertices/{vertex}", tag = "jobs", responses((status = OK, body = VertexDetails)))]
async fn vertex_details(caller: Caller, Path((job, vertex)): Path<(String, String)>) -> Answer<VertexDetails> {
    let report = caller.job(&job)?.report();
    let (graph, index) = (&report.spec.graph, tasks::find_vertex(&report, &vertex)?);
    Ok(Json(VertexDetails {
        id: tasks::vertex_id(graph, index),
        name: graph.vertices[index].name.clone(),
        parallelism: graph.vertices[index].parallelism,
        max_parallelism: graph.max_parallelism,
        now: now_millis(),
        subtasks: tasks::of_vertex(&report.tasks, index).iter().map(|task| subtask(&report, task)).collect(),
    }))
}

fn subtask(report: &JobReport, task: &TaskReport) -> SubtaskDetails {
    let (manager, unassigned) = (task.manager.as_ref(), || "(unassigned)".to_owned());
    let spans = [
        ("INITIALIZING", Span::new(task.deployed, task.running.or(task.ended))),
        ("RUNNING", Span::new(task.running, task.ended)),
    ];
    SubtaskDetails {
        subtask: task.subtask.index,
        status: tasks::state(report, task),
        attempt: task.attempt,
        endpoint: manager.map_or_else(unassigned, |it| it.peer.address.clone()),
        taskmanager_id: manager.map_or_else(unassigned, |it| it.name.clone()),
        span: Span::new(task.deployed, task.ended),
        metrics: IoMetrics::of(std::slice::from_ref(task)),
        status_duration: spans.into_iter().map(|(state, span)| (state.into(), span.duration)).collect(),
    }
}

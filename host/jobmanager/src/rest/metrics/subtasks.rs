//! All that a job's tasks report, in one answer.

use axum::Json;
use axum::extract::Path;
use serde::Serialize;
use tidemill_protocol::{Holder, Metrics, UserMetric};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Reading, readings};
use crate::machine::{AnswerRecord, Phase, Progress, TaskReport};
use crate::rest::{Answer, Caller, Routes, tasks};
use crate::{JobReport, now_millis};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(job_tasks))
}

#[derive(Serialize, ToSchema)]
struct JobTasks {
    now: i64,
    vertices: Vec<VertexTasks>,
}

#[derive(Serialize, ToSchema)]
struct VertexTasks {
    id: String,
    name: String,
    subtasks: Vec<TaskFigures>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct TaskFigures {
    subtask: u32,
    attempt: u32,
    status: &'static str,
    taskmanager_id: Option<String>,
    slot: Option<usize>,
    /// Since this attempt began.
    totals: Traffic<u64>,
    /// Over the last seconds, as are the shares of its time and its CPU.
    per_second: Traffic<f64>,
    busy: f64,
    idle: f64,
    backpressured: f64,
    cpu_cores: f64,
    memory_bytes: u64,
    watermark: Option<i64>,
    watermark_held_by: Option<WatermarkHolder>,
    /// Its part in the last complete checkpoint.
    checkpoint: Option<TaskCheckpointFigures>,
    /// The job's own.
    metrics: Vec<OwnMetric>,
}

/// `in` and `out` are between tasks, `read` is from a source and `written` is to sinks.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct Traffic<T> {
    records_in: T,
    records_out: T,
    records_read: T,
    records_written: T,
    bytes_in: T,
    bytes_out: T,
    bytes_read: T,
    bytes_written: T,
    late: T,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum WatermarkHolder {
    Input { vertex: String, subtask: u32 },
    Split { split: String },
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct TaskCheckpointFigures {
    id: u64,
    /// In milliseconds, from the start of the checkpoint to the task's answer.
    duration: u64,
    bytes: u64,
    uploaded_bytes: u64,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
enum OwnMetric {
    Counter { name: String, value: f64 },
    Gauge { name: String, value: f64 },
    Histogram { name: String, count: u64, sum: f64, buckets: Vec<HistogramBucket> },
}

/// How many values were at most `le`.
#[derive(Serialize, ToSchema)]
struct HistogramBucket {
    le: f64,
    count: u64,
}

/// The figures of each of a job's tasks
#[utoipa::path(get, path = "/jobs/{job}/tasks", tag = "metrics", responses((status = OK, body = JobTasks)))]
async fn job_tasks(caller: Caller, Path(job): Path<String>) -> Answer<JobTasks> {
    let (report, readings) = readings(&caller.api, &caller.job(&job)?).await;
    let (graph, mut all) = (&report.spec.graph, report.tasks.iter().zip(&readings));
    let vertices = graph.vertices.iter().enumerate().map(|(index, vertex)| {
        let own = all.by_ref().take(tasks::of_vertex(&report.tasks, index).len());
        let subtasks = own.map(|(task, reading)| figures(&report, task, reading)).collect();
        VertexTasks { id: tasks::vertex_id(graph, index), name: vertex.name.clone(), subtasks }
    });
    Ok(Json(JobTasks { now: now_millis(), vertices: vertices.collect() }))
}

/// With the checkpoint's number.
pub fn last_checkpoint<'a>(report: &'a JobReport, task: &TaskReport) -> Option<(u64, &'a AnswerRecord)> {
    let last = report.checkpoints.recent.iter().find(|it| matches!(it.progress, Progress::Completed(_)))?;
    let place = last.tasks.binary_search_by_key(&task.subtask, |answer| answer.subtask).ok()?;
    (last.began >= task.deployed?).then(|| (last.number, &last.tasks[place]))
}

fn figures(report: &JobReport, task: &TaskReport, reading: &Reading) -> TaskFigures {
    let holder = task.details.watermark_holder.as_ref().filter(|_| task.phase == Phase::Running);
    TaskFigures {
        subtask: task.subtask.index,
        attempt: task.attempt,
        status: tasks::state(report, task),
        taskmanager_id: task.manager.as_ref().map(|it| it.name.clone()),
        slot: task.details.slot,
        totals: traffic(|counter| counter(&reading.now)),
        per_second: traffic(|counter| reading.rate(counter)),
        busy: reading.busy(),
        idle: reading.idle(),
        backpressured: reading.backpressured(),
        cpu_cores: reading.cpu_cores(),
        memory_bytes: reading.now.memory_bytes,
        watermark: reading.now.watermark,
        watermark_held_by: holder.map(|holder| match holder {
            Holder::Input(from) => WatermarkHolder::Input {
                vertex: tasks::vertex_id(&report.spec.graph, from.vertex),
                subtask: from.index,
            },
            Holder::Split(name) => WatermarkHolder::Split { split: name.to_string() },
        }),
        checkpoint: last_checkpoint(report, task).map(|(id, answer)| TaskCheckpointFigures {
            id,
            duration: answer.duration.as_millis() as u64,
            bytes: answer.bytes,
            uploaded_bytes: answer.uploaded_bytes,
        }),
        metrics: task.details.metrics.iter().map(|(name, metric)| own_metric(name.clone(), metric)).collect(),
    }
}

fn traffic<T>(measure: impl Fn(fn(&Metrics) -> u64) -> T) -> Traffic<T> {
    Traffic {
        records_in: measure(|it| it.records_in),
        records_out: measure(|it| it.records_out),
        records_read: measure(|it| it.records_read),
        records_written: measure(|it| it.records_written),
        bytes_in: measure(|it| it.bytes_in),
        bytes_out: measure(|it| it.bytes_out),
        bytes_read: measure(|it| it.input_bytes_read),
        bytes_written: measure(|it| it.bytes_written),
        late: measure(|it| it.late),
    }
}

fn own_metric(name: String, metric: &UserMetric) -> OwnMetric {
    match metric {
        &UserMetric::Counter(value) => OwnMetric::Counter { name, value },
        &UserMetric::Gauge(value) => OwnMetric::Gauge { name, value },
        UserMetric::Histogram(values) => {
            let buckets = values.buckets().map(|(le, count)| HistogramBucket { le, count }).collect();
            OwnMetric::Histogram { name, count: values.count(), sum: values.sum, buckets }
        }
    }
}

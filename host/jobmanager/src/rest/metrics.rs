//! Metrics under Flink's names, watermarks and backpressure. Its modules have those that Flink lacks.

mod exposition;
mod flame_graph;
mod port;
mod rates;
mod scrape;
mod slots;
mod subtasks;

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

pub use exposition::{Exposition, Labels};
pub use port::{Sees, serve_metrics};
pub use rates::{Reading, Samples, readings};

use super::{Answer, Caller, Routes, cluster, tasks};
use crate::machine::Progress;
use crate::now_millis;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(jobmanager_metrics))
        .routes(routes!(job_metrics))
        .routes(routes!(vertex_metrics))
        .routes(routes!(aggregated_metrics))
        .routes(routes!(vertex_watermarks))
        .routes(routes!(vertex_backpressure))
        .merge(flame_graph::routes())
        .merge(scrape::routes())
        .merge(slots::routes())
        .merge(subtasks::routes())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Get {
    /// Names, separated by commas. Unknown ones are left out. Without it, the answer has all names and no values.
    get: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Metric {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
}

impl Get {
    fn wants(&self, id: &str) -> bool {
        self.get.as_ref().is_none_or(|names| names.split(',').any(|name| name == id))
    }

    fn pick<I: ToString, V: ToString>(&self, all: impl IntoIterator<Item = (I, V)>) -> Json<Vec<Metric>> {
        let metric =
            |(id, value): (I, V)| Metric { id: id.to_string(), value: self.get.as_ref().map(|_| value.to_string()) };
        Json(all.into_iter().map(metric).filter(|metric| self.wants(&metric.id)).collect())
    }

    fn has_rates(&self) -> bool {
        self.get.as_ref().is_some_and(|names| names.contains("PerSecond"))
    }
}

/// The cluster's metrics
#[utoipa::path(get, path = "/jobmanager/metrics", tag = "metrics", params(Get), responses((status = OK, body = Vec<Metric>)))]
async fn jobmanager_metrics(caller: Caller, Query(get): Query<Get>) -> Answer<Vec<Metric>> {
    let Json(overview) = cluster::cluster_overview(caller).await?;
    Ok(get.pick([
        ("numRegisteredTaskManagers", overview.taskmanagers),
        ("numRunningJobs", overview.jobs_running),
        ("taskSlotsAvailable", overview.slots_available),
        ("taskSlotsTotal", overview.slots_total),
    ]))
}

/// A job's metrics
#[utoipa::path(get, path = "/jobs/{job}/metrics", tag = "metrics", params(Get), responses((status = OK, body = Vec<Metric>)))]
async fn job_metrics(caller: Caller, Path(job): Path<String>, Query(get): Query<Get>) -> Answer<Vec<Metric>> {
    let report = caller.job(&job)?.report();
    let history = &report.checkpoints;
    let underway = history.recent.iter().filter(|it| it.progress == Progress::Underway).count() as u64;
    let last = history.recent.iter().find(|it| matches!(it.progress, Progress::Completed(_)));
    let time_in = |state| if report.status.name() == state { now_millis() - report.changed() } else { 0 };
    let numbers = [
        ("numRestarts", report.restarts.into()),
        ("uptime", time_in("RUNNING")),
        ("downtime", time_in("RESTARTING")),
        ("numberOfCompletedCheckpoints", history.completed as i64),
        ("numberOfFailedCheckpoints", history.failed as i64),
        ("numberOfInProgressCheckpoints", underway as i64),
        ("totalNumberOfCheckpoints", (history.completed + history.failed + underway) as i64),
        ("lastCompletedCheckpointId", last.map_or(-1, |it| it.number as i64)),
        ("lastCheckpointDuration", last.map_or(-1, |it| it.duration.as_millis() as i64)),
        ("lastCheckpointSize", last.map_or(-1, |it| it.uploaded_bytes as i64)),
        ("lastCheckpointFullSize", last.map_or(-1, |it| it.bytes as i64)),
        ("lastCheckpointRestoreTimestamp", history.restored.as_ref().map_or(-1, |it| it.at)),
    ];
    let path = if let Some(Progress::Completed(path)) = last.map(|it| &it.progress) { path } else { "n/a" };
    let numbers = numbers.into_iter().map(|(id, value)| (id, value.to_string()));
    Ok(get.pick(numbers.chain([("lastCheckpointExternalPath", path.to_owned())])))
}

async fn of_vertex(
    caller: &Caller,
    (job, vertex): (String, String),
    with_rates: bool,
) -> Result<Vec<Reading>, super::Refusal> {
    let job = caller.job(&job)?;
    tasks::find_vertex(&job.report(), &vertex)?;
    let (report, all) = if with_rates {
        readings(&caller.api, &job).await
    } else {
        let report = job.report();
        let all = report.tasks.iter().map(Reading::of_totals).collect();
        (report, all)
    };
    let vertex = tasks::find_vertex(&report, &vertex)?;
    Ok(report.tasks.iter().zip(all).filter(|(task, _)| task.subtask.vertex == vertex).map(|it| it.1).collect())
}

/// The metrics of a vertex's subtasks, each named `SUBTASK.NAME`
#[utoipa::path(
    get, path = "/jobs/{job}/vertices/{vertex}/metrics", tag = "metrics", params(Get),
    responses((status = OK, body = Vec<Metric>)),
)]
async fn vertex_metrics(
    caller: Caller,
    Path(ids): Path<(String, String)>,
    Query(get): Query<Get>,
) -> Answer<Vec<Metric>> {
    let readings = of_vertex(&caller, ids, get.has_rates()).await?;
    let of_each = readings
        .iter()
        .enumerate()
        .flat_map(|(index, reading)| reading.named().map(move |(name, value)| (format!("{index}.{name}"), value)));
    Ok(get.pick(of_each))
}

#[derive(Default, Serialize, ToSchema)]
struct AggregatedMetric {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    avg: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sum: Option<f64>,
    /// The mean deviation, in percent of the mean, up to 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    skew: Option<f64>,
}

/// The metrics of a vertex's subtasks, taken together
#[utoipa::path(
    get, path = "/jobs/{job}/vertices/{vertex}/subtasks/metrics", tag = "metrics", params(Get),
    responses((status = OK, body = Vec<AggregatedMetric>)),
)]
async fn aggregated_metrics(
    caller: Caller,
    Path(ids): Path<(String, String)>,
    Query(get): Query<Get>,
) -> Answer<Vec<AggregatedMetric>> {
    let readings = of_vertex(&caller, ids, get.has_rates()).await?;
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (id, value) in readings.iter().flat_map(Reading::named).filter(|(id, _)| get.wants(id)) {
        by_name.entry(id).or_default().push(value);
    }
    let aggregated = by_name.into_iter().map(|(id, values)| {
        if get.get.is_none() {
            return AggregatedMetric { id, ..<_>::default() };
        }
        let (values, count) = (|| values.iter().copied(), values.len() as f64);
        let sum: f64 = values().sum();
        let deviations: f64 = values().map(|value| (value - sum / count).abs()).sum();
        let skew = if sum > 0.0 { (100.0 * deviations / sum).min(100.0) } else { 0.0 };
        let (min, max) = (values().reduce(f64::min), values().reduce(f64::max));
        AggregatedMetric { id, min, max, avg: Some(sum / count), sum: Some(sum), skew: Some(skew) }
    });
    Ok(Json(aggregated.collect()))
}

/// The watermark of each of a vertex's subtasks that has one
#[utoipa::path(
    get, path = "/jobs/{job}/vertices/{vertex}/watermarks", tag = "metrics", responses((status = OK, body = Vec<Metric>)),
)]
async fn vertex_watermarks(caller: Caller, Path(ids): Path<(String, String)>) -> Answer<Vec<Metric>> {
    let watermarks = of_vertex(&caller, ids, false).await?.into_iter().enumerate().filter_map(|(index, reading)| {
        Some(Metric { id: format!("{index}.currentInputWatermark"), value: Some(reading.now.watermark?.to_string()) })
    });
    Ok(Json(watermarks.collect()))
}

#[derive(Serialize, ToSchema)]
struct Backpressure {
    status: &'static str,
    #[serde(flatten)]
    level: Level,
    #[serde(rename = "end-timestamp")]
    end_timestamp: i64,
    subtasks: Vec<SubtaskBackpressure>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct SubtaskBackpressure {
    subtask: usize,
    #[serde(flatten)]
    level: Level,
    /// The share of its time for which it waited for room downstream.
    ratio: f64,
    idle_ratio: f64,
    busy_ratio: f64,
}

/// `ok` up to a ratio of 0.1, `low` up to 0.5, then `high`. Flink has two names for it.
#[derive(Serialize, ToSchema)]
struct Level {
    #[serde(rename = "backpressureLevel")]
    level: &'static str,
    #[serde(rename = "backpressure-level")]
    same: &'static str,
}

impl Level {
    fn of(ratio: f64) -> Self {
        let level = [(0.1, "ok"), (0.5, "low")].into_iter().find(|&(most, _)| ratio <= most).map_or("high", |it| it.1);
        Self { level, same: level }
    }
}

/// How a vertex's subtasks have spent the last seconds
#[utoipa::path(
    get, path = "/jobs/{job}/vertices/{vertex}/backpressure", tag = "metrics",
    responses((status = OK, body = Backpressure)),
)]
async fn vertex_backpressure(caller: Caller, Path(ids): Path<(String, String)>) -> Answer<Backpressure> {
    let describe = |(subtask, reading): (usize, Reading)| {
        let (ratio, idle_ratio, busy_ratio) = (reading.backpressured(), reading.idle(), reading.busy());
        SubtaskBackpressure { subtask, level: Level::of(ratio), ratio, idle_ratio, busy_ratio }
    };
    let subtasks: Vec<_> = of_vertex(&caller, ids, true).await?.into_iter().enumerate().map(describe).collect();
    let level = Level::of(subtasks.iter().map(|it| it.ratio).fold(0.0, f64::max));
    Ok(Json(Backpressure { status: "ok", level, end_timestamp: now_millis(), subtasks }))
}

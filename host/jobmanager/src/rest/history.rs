//! The last minutes of each job's figures, so that a chart has a past when it is opened.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use futures::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidemill_protocol::{JobId, Metrics};
use tokio::time::{MissedTickBehavior, interval};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::metrics::{Reading, readings};
use super::{Answer, Api, Caller, Routes, tasks};
use crate::{JobHandle, JobManager, JobReport, now_millis};

const INTERVAL: Duration = Duration::from_secs(2);
/// Ten minutes.
const POINTS_A_VERTEX: usize = 300;
/// Under 1 MiB. A job with many vertices has a shorter past.
const POINTS_A_JOB: usize = 15_000;

pub fn routes() -> Routes {
    Routes::default().routes(routes!(job_history))
}

#[derive(Default)]
pub struct Histories(Mutex<HashMap<JobId, Past>>);

/// What is kept of one job.
#[derive(Default)]
struct Past {
    /// Tells the job from an earlier one whose id it has taken over.
    submitted: i64,
    /// When the tasks that run now had all started.
    up_since: Option<i64>,
    /// By the id of a vertex.
    series: HashMap<String, Series>,
}

#[derive(Default)]
struct Series {
    points: VecDeque<VertexPoint>,
    /// The time at which its watermark last rose, and the records that the job had read by then.
    risen: (i64, u64),
}

/// What has passed since a vertex's watermark last rose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standstill {
    pub time: Duration,
    pub records_read: u64,
}

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct VertexPoint {
    time: i64,
    /// From sources.
    records_read_per_second: f32,
    /// To sinks.
    records_written_per_second: f32,
    /// The greatest shares of any subtask's time.
    busy: f32,
    backpressured: f32,
    cpu_cores: f32,
    memory_bytes: u64,
    /// The least of its subtasks'.
    watermark: Option<i64>,
}

impl VertexPoint {
    fn new(time: i64, subtasks: &[Reading]) -> Self {
        let rounded = |value: f64| ((value * 1e3).round() / 1e3) as f32;
        let total = |figure: fn(&Reading) -> f64| rounded(subtasks.iter().map(figure).sum());
        let most = |figure: fn(&Reading) -> f64| rounded(subtasks.iter().map(figure).fold(0.0, f64::max));
        let Metrics { memory_bytes, watermark, .. } = subtasks.iter().map(|it| it.now).sum();
        Self {
            time,
            records_read_per_second: total(|it| it.rate(|it| it.records_read)),
            records_written_per_second: total(|it| it.rate(|it| it.records_written)),
            busy: most(Reading::busy),
            backpressured: most(Reading::backpressured),
            cpu_cores: total(Reading::cpu_cores),
            memory_bytes,
            watermark,
        }
    }
}

fn capacity(vertices: usize) -> usize {
    (POINTS_A_JOB / vertices.max(1)).clamp(1, POINTS_A_VERTEX)
}

impl Past {
    /// Takes a point for each vertex that the job has now.
    fn note(&mut self, up_since: Option<i64>, records_read: u64, points: Vec<(String, VertexPoint)>) {
        let (capacity, has_restarted) = (capacity(points.len()), self.up_since != up_since);
        let mut known = std::mem::take(&mut self.series);
        for (id, point) in points {
            let mut series = known.remove(&id).unwrap_or_default();
            if has_restarted || series.points.back().is_none_or(|last| last.watermark != point.watermark) {
                series.risen = (point.time, if point.watermark.is_some() { records_read } else { 0 });
            }
            series.points.drain(..(series.points.len() + 1).saturating_sub(capacity));
            series.points.push_back(point);
            self.series.insert(id, series);
        }
        self.up_since = up_since;
    }

    fn standstill(&self, vertex: &str, records_read: u64) -> Option<Standstill> {
        let Series { points, risen: (at, read) } = self.series.get(vertex)?;
        let time = Duration::from_millis((points.back()?.time - at).max(0) as u64);
        Some(Standstill { time, records_read: records_read.saturating_sub(*read) })
    }
}

fn up_since(report: &JobReport) -> Option<i64> {
    report.tasks.iter().filter_map(|task| task.running).max()
}

impl Histories {
    /// For each vertex.
    pub fn standstills(&self, report: &JobReport) -> Vec<Standstill> {
        let (all, graph) = (self.0.lock(), &report.spec.graph);
        let past = all.get(&report.job).filter(|past| past.up_since == up_since(report));
        let of = |vertex| past?.standstill(&tasks::vertex_id(graph, vertex), report.metrics.records_read);
        (0..graph.vertices.len()).map(|vertex| of(vertex).unwrap_or_default()).collect()
    }
}

/// Samples the jobs that run, until the JobManager or its server has stopped.
pub async fn record(api: Weak<Api>, manager: JobManager) {
    let mut ticks = interval(INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let sampling = async {
        loop {
            ticks.tick().await;
            let (Some(api), jobs) = (api.upgrade(), manager.jobs()) else { return };
            let remembered: HashSet<_> = jobs.iter().map(|job| (job.id(), job.submitted())).collect();
            api.histories.0.lock().retain(|&id, past| remembered.contains(&(id, past.submitted)));
            join_all(jobs.iter().filter(|job| job.report().is_up()).map(|job| sample(&api, job))).await;
        }
    };
    tokio::select! {
        () = sampling => {}
        () = manager.stopped() => {}
    }
}

async fn sample(api: &Arc<Api>, job: &JobHandle) {
    let (report, readings) = readings(api, job).await;
    if !report.is_up() {
        return;
    }
    let (graph, now) = (&report.spec.graph, now_millis());
    let point = |vertex| {
        (tasks::vertex_id(graph, vertex), VertexPoint::new(now, &readings[tasks::places(&report.tasks, vertex)]))
    };
    let points = (0..graph.vertices.len()).map(point).collect();
    let mut all = api.histories.0.lock();
    let past = all.entry(job.id()).or_insert_with(|| Past { submitted: job.submitted(), ..Past::default() });
    past.note(up_since(&report), report.metrics.records_read, points);
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Stretch {
    /// Only the points after this time.
    since: Option<i64>,
    /// Only so many, the latest.
    last: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct JobHistory {
    /// The most points that are kept for a vertex.
    capacity: usize,
    vertices: Vec<VertexHistory>,
}

#[derive(Serialize, ToSchema)]
struct VertexHistory {
    id: String,
    /// Oldest first.
    points: Vec<VertexPoint>,
}

/// Each vertex's figures for the last ten minutes that the job has run, every two seconds
#[utoipa::path(
    get, path = "/jobs/{job}/history", tag = "metrics", params(Stretch), responses((status = OK, body = JobHistory)),
)]
async fn job_history(caller: Caller, Path(job): Path<String>, Query(stretch): Query<Stretch>) -> Answer<JobHistory> {
    let job = caller.job(&job)?;
    let (graph, all) = (job.report().spec.graph.clone(), caller.api.histories.0.lock());
    let past = all.get(&job.id()).filter(|past| past.submitted == job.submitted());
    let describe = |vertex| {
        let id = tasks::vertex_id(&graph, vertex);
        let kept = past.and_then(|past| past.series.get(&id)).into_iter().flat_map(|series| &series.points);
        let mut points: Vec<_> = kept.filter(|point| Some(point.time) > stretch.since).copied().collect();
        points.drain(..points.len().saturating_sub(stretch.last.unwrap_or(usize::MAX)));
        VertexHistory { id, points }
    };
    let count = graph.vertices.len();
    Ok(Json(JobHistory { capacity: capacity(count), vertices: (0..count).map(describe).collect() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn points(vertices: usize, time: i64, watermark: Option<i64>) -> Vec<(String, VertexPoint)> {
        (0..vertices).map(|id| (id.to_string(), VertexPoint { time, watermark, ..VertexPoint::default() })).collect()
    }

    #[test]
    fn a_job_keeps_its_latest_points_within_a_bound() {
        for (vertices, kept) in [(2, POINTS_A_VERTEX), (500, 30)] {
            let mut past = Past::default();
            (0..400).for_each(|time| past.note(Some(0), 0, points(vertices, time, None)));
            let times: Vec<_> = past.series["1"].points.iter().map(|point| point.time).collect();
            assert_eq!(times, (400 - kept as i64..400).collect::<Vec<_>>());

            past.note(Some(1), 0, points(1, 400, None));
            assert_eq!(past.series.len(), 1, "a rescale has joined the chains");
        }
    }

    #[test]
    fn a_standstill_is_counted_from_the_last_rise_or_restart() {
        let mut past = Past::default();
        let mut after = |up_since, time, read, watermark| {
            past.note(Some(up_since), read, points(1, time, watermark));
            past.standstill("0", read).map(|it| (it.time.as_secs(), it.records_read)).unwrap()
        };
        assert_eq!(after(0, 2000, 10, None), (0, 10));
        assert_eq!(after(0, 4000, 20, None), (2, 20));
        assert_eq!(after(0, 6000, 30, Some(7)), (0, 0));
        assert_eq!(after(0, 9000, 45, Some(7)), (3, 15));
        assert_eq!(after(9500, 11_000, 5, Some(7)), (0, 0));
    }
}

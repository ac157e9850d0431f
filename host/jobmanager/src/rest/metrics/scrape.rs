//! The JobManager's metrics for Prometheus: those of the cluster, its slots, its jobs and their tasks.

use axum::response::{IntoResponse, Response};
use tidemill_protocol::{Metrics, UserMetric};
use utoipa_axum::routes;

use super::exposition::{Exposition, Labels};
use super::slots::{Occupants, cpu_share};
use super::subtasks::last_checkpoint;
use crate::machine::{Phase, Progress, TaskManagerReport, TaskReport};
use crate::rest::{Caller, Refusal, Routes, tasks};
use crate::{JobHandle, JobReport};

/// A name, its help and its value.
type Series<T> = (&'static str, &'static str, fn(&T) -> f64);

const OF_TASKS: &[Series<Metrics>] = &[
    ("task_records_in_total", "Records from other tasks.", |it| it.records_in as f64),
    ("task_records_out_total", "Records to other tasks.", |it| it.records_out as f64),
    ("task_records_read_total", "Records from a source.", |it| it.records_read as f64),
    ("task_records_written_total", "Records to sinks.", |it| it.records_written as f64),
    ("task_in_bytes_total", "Keys and values from other tasks.", |it| it.bytes_in as f64),
    ("task_out_bytes_total", "Keys and values to other tasks.", |it| it.bytes_out as f64),
    ("task_read_bytes_total", "Input read, where its size is known.", |it| it.input_bytes_read as f64),
    ("task_written_bytes_total", "Records to sinks, as the job encodes them.", |it| it.bytes_written as f64),
    ("task_late_records_total", "Records that a window or a join left out as late.", |it| it.late as f64),
    ("task_skipped_records_total", "Bad records that were skipped.", |it| it.skipped as f64),
    ("task_dead_letters_total", "Bad records that went to a dead-letter output.", |it| it.dead_letters as f64),
    ("task_far_future_records_total", "Records too far ahead to move the watermark.", |it| it.far_future as f64),
    ("task_busy_seconds_total", "Time at work, or waiting for the CPU.", |it| seconds(it.busy_micros)),
    ("task_backpressured_seconds_total", "Time waiting for room downstream.", |it| seconds(it.backpressured_micros)),
    ("task_idle_seconds_total", "Time waiting for input.", |it| seconds(it.idle_micros)),
    ("task_cpu_seconds_total", "CPU time.", |it| seconds(it.cpu_micros)),
    ("task_memory_bytes", "What the task holds of its slot's memory.", |it| it.memory_bytes as f64),
];

const OF_LOOKUPS: &[Series<Metrics>] = &[
    ("task_lookup_calls_total", "Calls that a lookup has started.", |it| it.lookup_calls as f64),
    ("task_lookup_retries_total", "Attempts after a call's first.", |it| it.lookup_retries as f64),
    ("task_lookup_cache_hits_total", "Records that shared an earlier call.", |it| it.lookup_cache_hits as f64),
    ("task_lookup_failures_total", "Records whose call failed.", |it| it.lookup_failures as f64),
];

const OF_JOBS: &[Series<JobReport>] = &[
    ("job_state_timestamp_seconds", "When the job entered its state.", |it| it.changed() as f64 / 1e3),
    ("job_restarts_total", "Restarts after failures.", |it| it.restarts.into()),
    ("job_checkpoints_completed_total", "Checkpoints that completed.", |it| it.checkpoints.completed as f64),
    ("job_checkpoints_failed_total", "Checkpoints that failed.", |it| it.checkpoints.failed as f64),
];

pub fn routes() -> Routes {
    Routes::default().routes(routes!(prometheus_metrics))
}

/// The metrics of all that the caller may see, in Prometheus's text format
#[utoipa::path(get, path = "/metrics", tag = "metrics", responses((status = OK, content_type = "text/plain", body = String)))]
async fn prometheus_metrics(caller: Caller) -> Result<Response, Refusal> {
    let (managers, is_admin) = (caller.task_managers().await?, caller.is_admin());
    let reports: Vec<_> = caller.jobs().iter().map(JobHandle::report).collect();
    let write = move |_: &_| {
        let mut page = Exposition::default();
        page.add_process(is_admin);
        add_cluster(&mut page, &managers, &reports);
        reports.iter().for_each(|report| add_job(&mut page, report));
        Ok(page.into_response())
    };
    caller.blocking(write).await
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

fn add_cluster(page: &mut Exposition, managers: &[TaskManagerReport], reports: &[JobReport]) {
    let (none, occupants) = (Labels::default(), Occupants::of(reports));
    let slots = |count: fn(&TaskManagerReport) -> usize| managers.iter().map(count).sum::<usize>() as f64;
    page.add("cluster_taskmanagers", "TaskManagers that have registered.", &none, managers.len() as f64);
    page.add("cluster_slots", "Their slots.", &none, slots(|it| it.slots.len()));
    page.add("cluster_free_slots", "Slots that a job could have now.", &none, slots(|it| it.free_slots));
    for manager in managers {
        for slot in 0..manager.slots.len() {
            let Some((job, places)) = occupants.get(manager, slot) else { continue };
            let (report, member) = (&reports[job], &manager.member);
            let used: Metrics = places.iter().map(|&place| report.tasks[place].metrics).sum();
            let labels = Labels::of_job(report.job, &report.spec).with("taskmanager", &member.name);
            let labels = labels.with("slot", &slot.to_string());
            for (name, help, value) in [
                ("slot_memory_bytes", "What the slot's tasks hold.", used.memory_bytes as f64),
                ("slot_memory_limit_bytes", "The most that they may hold.", member.slot_memory as f64),
                ("slot_cpu_seconds_total", "CPU time of the slot's tasks.", seconds(used.cpu_micros)),
                ("slot_cpu_share_cores", "The cores that the slot gets when all want theirs.", cpu_share(manager)),
            ] {
                page.add(name, help, &labels, value);
            }
        }
    }
}

fn add_job(page: &mut Exposition, report: &JobReport) {
    let labels = Labels::of_job(report.job, &report.spec);
    page.add("job_state", "The job's state, as a label.", &labels.with("state", report.status.name()), 1.0);
    OF_JOBS.iter().for_each(|(name, help, value)| page.add(name, help, &labels, value(report)));
    if report.has_ended() {
        return;
    }
    if let Some(last) = report.checkpoints.recent.iter().find(|it| matches!(it.progress, Progress::Completed(_))) {
        for (name, help, value) in [
            ("job_checkpoint_timestamp_seconds", "When the last complete checkpoint began.", last.began as f64 / 1e3),
            ("job_checkpoint_duration_seconds", "How long it took.", last.duration.as_secs_f64()),
            ("job_checkpoint_bytes", "The size of all its files.", last.bytes as f64),
            ("job_checkpoint_uploaded_bytes", "The size of those written for it.", last.uploaded_bytes as f64),
        ] {
            page.add(name, help, &labels, value);
        }
    }
    let graph = &report.spec.graph;
    for (index, vertex) in graph.vertices.iter().enumerate() {
        let labels = labels.with("task_id", &tasks::vertex_id(graph, index)).with("task_name", &vertex.name);
        for task in tasks::of_vertex(&report.tasks, index).iter().filter(|task| task.phase != Phase::Waiting) {
            add_task(page, report, task, &labels.with("subtask_index", &task.subtask.index.to_string()));
        }
    }
}

fn add_task(page: &mut Exposition, report: &JobReport, task: &TaskReport, labels: &Labels) {
    let of_lookups = OF_LOOKUPS.iter().filter(|_| task.metrics.lookup_calls > 0);
    for (name, help, value) in OF_TASKS.iter().chain(of_lookups) {
        page.add(name, help, labels, value(&task.metrics));
    }
    if let Some(watermark) = task.metrics.watermark {
        page.add("task_watermark_timestamp_seconds", "The task's watermark.", labels, watermark as f64 / 1e3);
    }
    if let Some((_, answer)) = last_checkpoint(report, task) {
        let help = "From the start of the last complete checkpoint to the task's answer.";
        page.add("task_checkpoint_duration_seconds", help, labels, answer.duration.as_secs_f64());
        page.add("task_checkpoint_bytes", "The size of the task's part of it.", labels, answer.bytes as f64);
    }
    // A job's names are only ever the value of a label, so it can neither forge a series nor clash with one.
    for (name, metric) in &task.details.metrics {
        let labels = labels.with("name", name);
        match metric {
            UserMetric::Counter(total) => page.add("user_total", "A job's own counters.", &labels, *total),
            UserMetric::Gauge(value) => page.add("user_value", "A job's own gauges.", &labels, *value),
            UserMetric::Histogram(it) => page.add_histogram("user_observed", "A job's own histograms.", &labels, it),
        }
    }
}

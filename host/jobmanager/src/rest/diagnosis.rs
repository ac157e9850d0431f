//! One sentence on how a job is doing. This file gathers the figures, and `reasoning` draws the conclusion.

mod reasoning;
#[cfg(test)]
mod tests;
mod words;

use axum::Json;
use axum::extract::Path;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::metrics::{Reading, readings};
use super::{Answer, Caller, Routes, tasks};
use crate::machine::{Phase, TaskReport};
use crate::now_millis;
use reasoning::{Chain, DiagnosisKind, Load, Situation, diagnose};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(job_diagnosis))
}

#[derive(Serialize, ToSchema)]
struct Diagnosis {
    kind: DiagnosisKind,
    /// For people. Its wording may change.
    sentence: String,
    /// What may help.
    advice: Option<String>,
    /// The id of the vertex that it blames.
    vertex: Option<String>,
    /// From 0, though the sentence counts from 1.
    subtask: Option<u32>,
}

fn load(task: &TaskReport, reading: Option<&Reading>) -> Load {
    let is_starting = task.phase < Phase::Running;
    let Some(reading) = reading else { return Load { is_starting, ..Load::default() } };
    Load {
        is_starting,
        busy: reading.busy(),
        backpressured: reading.backpressured(),
        cpu_cores: reading.cpu_cores(),
        read: reading.rate(|it| it.records_read),
        received: reading.rate(|it| it.records_in),
        looks_up: reading.now.lookup_calls > 0,
        watermark: reading.now.watermark,
        holder: task.details.watermark_holder.clone(),
    }
}

/// Names a job's bottleneck, or the input that holds its watermark back, or why it waits
#[utoipa::path(get, path = "/jobs/{job}/diagnosis", tag = "jobs", responses((status = OK, body = Diagnosis)))]
async fn job_diagnosis(caller: Caller, Path(job): Path<String>) -> Answer<Diagnosis> {
    let job = caller.job(&job)?;
    // Rates take a moment to measure, and say nothing of a job that does not run.
    let (report, readings) = match job.report() {
        report if report.is_up() => readings(&caller.api, &job).await,
        report => (report, Vec::new()),
    };
    let (graph, standstills) = (&report.spec.graph, caller.api.histories.standstills(&report));
    let chains = graph.vertices.iter().zip(standstills).enumerate().map(|(index, (vertex, standstill))| Chain {
        name: &vertex.name,
        senders: graph.edges.iter().filter(|edge| edge.to == index).map(|edge| edge.from).collect(),
        subtasks: tasks::places(&report.tasks, index).map(|at| load(&report.tasks[at], readings.get(at))).collect(),
        standstill,
    });
    let finding = diagnose(&Situation {
        now: now_millis(),
        status: &report.status,
        waiting: report.waiting(),
        restarts: report.restarts,
        failure: report.failures.last(),
        stopped_at: report.stopped_at.as_deref(),
        chains: chains.collect(),
    });
    let culprit = finding.culprit.filter(|it| it.vertex < graph.vertices.len());
    Ok(Json(Diagnosis {
        kind: finding.kind,
        sentence: finding.sentence,
        advice: finding.advice,
        vertex: culprit.map(|it| tasks::vertex_id(graph, it.vertex)),
        subtask: culprit.map(|it| it.index),
    }))
}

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

fn load((task, reading): (&TaskReport, &Reading)) -> Load {
    Load {
        is_starting: task.phase < Phase::Running,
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
    let (report, readings) = readings(&caller.api, &caller.job(&job)?).await;
    let (graph, standstills) = (&report.spec.graph, caller.api.histories.standstills(&report));
    let chains = graph.vertices.iter().zip(standstills).enumerate().map(|(index, (vertex, standstill))| {
        let places = tasks::places(&report.tasks, index);
        Chain {
            name: &vertex.name,
            senders: graph.edges.iter().filter(|edge| edge.to == index).map(|edge| edge.from).collect(),
            subtasks: report.tasks[places.clone()].iter().zip(&readings[places]).map(load).collect(),
            standstill,
        }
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

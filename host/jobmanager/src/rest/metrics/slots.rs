//! Who holds each slot, and what it uses of it.

use std::collections::HashMap;

use axum::Json;
use futures::future::join_all;
use serde::Serialize;
use tidemill_protocol::JobId;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::readings;
use crate::JobReport;
use crate::machine::{Phase, TaskManagerReport};
use crate::rest::{Answer, Caller, Routes};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_slots))
}

/// Finds the tasks in a slot, among the jobs that a caller may see.
pub struct Occupants<'a> {
    jobs: HashMap<JobId, usize>,
    /// By job, TaskManager and slot.
    tasks: HashMap<(usize, &'a str, usize), Vec<usize>>,
}

impl<'a> Occupants<'a> {
    pub fn of(reports: &'a [JobReport]) -> Self {
        let (mut jobs, mut tasks) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (job, report) in reports.iter().enumerate() {
            jobs.insert(report.job, job);
            for (place, task) in report.tasks.iter().enumerate().filter(|(_, task)| task.phase != Phase::Ended) {
                if let Some((manager, slot)) = task.manager.as_ref().zip(task.details.slot) {
                    tasks.entry((job, &*manager.peer.id, slot)).or_default().push(place);
                }
            }
        }
        Self { jobs, tasks }
    }

    /// The place of its job among the reports, and those of its tasks in that report.
    pub fn get(&self, manager: &'a TaskManagerReport, slot: usize) -> Option<(usize, &[usize])> {
        let job = *self.jobs.get(&manager.slots[slot]?)?;
        Some((job, self.tasks.get(&(job, &*manager.member.peer.id, slot)).map_or(&[], Vec::as_slice)))
    }
}

pub fn cpu_share(manager: &TaskManagerReport) -> f64 {
    f64::from(manager.member.cores) / manager.slots.len().max(1) as f64
}

#[derive(Serialize, ToSchema)]
struct ClusterSlots {
    taskmanagers: Vec<TaskManagerSlots>,
}

#[derive(Serialize, ToSchema)]
struct TaskManagerSlots {
    id: String,
    slots: Vec<SlotUse>,
}

/// The job, and what it uses, are null unless the caller may see them.
#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct SlotUse {
    slot: usize,
    /// `FREE` or `ALLOCATED`.
    state: &'static str,
    job_id: Option<String>,
    job_name: Option<String>,
    tenant: Option<String>,
    memory_bytes: Option<u64>,
    memory_limit_bytes: usize,
    /// Over the last seconds.
    cpu_cores: Option<f64>,
    /// What it gets when all slots want theirs. It may use more while others are idle.
    cpu_share_cores: f64,
}

/// Each TaskManager's slots, with their memory and CPU against their limits
#[utoipa::path(get, path = "/slots", tag = "metrics", responses((status = OK, body = ClusterSlots)))]
async fn list_slots(caller: Caller) -> Answer<ClusterSlots> {
    let jobs = caller.jobs();
    let (reports, rates): (Vec<_>, Vec<_>) =
        join_all(jobs.iter().map(|job| readings(&caller.api, job))).await.into_iter().unzip();
    let managers = caller.task_managers().await?;
    let occupants = Occupants::of(&reports);
    let describe = |manager, slot| {
        let Some((job, places)) = occupants.get(manager, slot) else { return limits(manager, slot) };
        let (report, tasks) = (&reports[job], || places.iter().map(|&place| &rates[job][place]));
        SlotUse {
            job_id: Some(report.job.to_string()),
            job_name: Some(report.spec.name.clone()),
            tenant: report.spec.tenant.clone(),
            memory_bytes: Some(tasks().map(|task| task.now.memory_bytes).sum()),
            cpu_cores: Some(tasks().fold(0.0, |sum, task| sum + task.cpu_cores())),
            ..limits(manager, slot)
        }
    };
    let taskmanagers = managers.iter().map(|manager| TaskManagerSlots {
        id: manager.member.name.clone(),
        slots: (0..manager.slots.len()).map(|slot| describe(manager, slot)).collect(),
    });
    Ok(Json(ClusterSlots { taskmanagers: taskmanagers.collect() }))
}

fn limits(manager: &TaskManagerReport, slot: usize) -> SlotUse {
    SlotUse {
        slot,
        state: if manager.slots[slot].is_some() { "ALLOCATED" } else { "FREE" },
        memory_limit_bytes: manager.member.slot_memory,
        cpu_share_cores: cpu_share(manager),
        ..SlotUse::default()
    }
}

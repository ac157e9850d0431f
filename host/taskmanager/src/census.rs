//! What a TaskManager is running, for its own metrics and its log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tidemill_dataflow::TaskControl;
use tidemill_protocol::{Allocation, JobId, JobSpec, Metrics, Outcome, TaskId};

/// Clones share it.
#[derive(Clone, Default)]
pub struct Census(Arc<Mutex<Residents>>);

#[derive(Default)]
struct Residents {
    is_connected: bool,
    jobs: BTreeMap<JobId, Resident>,
}

struct Resident {
    spec: Arc<JobSpec>,
    tasks: BTreeMap<TaskId, (Allocation, TaskControl)>,
    /// Of its tasks that have ended.
    earlier_cpu_micros: u64,
}

/// What one job has on a TaskManager.
pub struct JobUse {
    pub id: JobId,
    pub spec: Arc<JobSpec>,
    pub slots: usize,
    pub tasks: usize,
    pub memory_bytes: u64,
    /// Since it last had no task there.
    pub cpu_micros: u64,
}

impl Census {
    /// Whether it has a JobManager.
    pub fn is_connected(&self) -> bool {
        self.0.lock().is_connected
    }

    pub fn jobs(&self) -> Vec<JobUse> {
        let describe = |(&id, job): (&JobId, &Resident)| {
            let metrics: Metrics = job.tasks.values().map(|(_, task)| task.metrics()).sum();
            JobUse {
                id,
                spec: job.spec.clone(),
                slots: BTreeSet::from_iter(job.tasks.values().map(|(slot, _)| slot)).len(),
                tasks: job.tasks.len(),
                memory_bytes: metrics.memory_bytes,
                cpu_micros: job.earlier_cpu_micros + metrics.cpu_micros,
            }
        };
        self.0.lock().jobs.iter().map(describe).collect()
    }

    pub(crate) fn set_connected(&self, is_connected: bool) {
        self.0.lock().is_connected = is_connected;
    }

    pub(crate) fn add(&self, id: TaskId, spec: &Arc<JobSpec>, slot: Allocation, control: &TaskControl) {
        let (job, tenant, task) =
            (id.attempt.job, spec.tenant.as_deref(), &*spec.graph.vertices[id.subtask.vertex].name);
        tracing::debug!(%job, tenant, task, subtask = id.subtask.index, "a task starts");
        let mut residents = self.0.lock();
        let new = || Resident { spec: spec.clone(), tasks: BTreeMap::new(), earlier_cpu_micros: 0 };
        residents.jobs.entry(job).or_insert_with(new).tasks.insert(id, (slot, control.clone()));
    }

    pub(crate) fn remove(&self, id: TaskId, outcome: &Outcome) {
        let (job, mut residents) = (id.attempt.job, self.0.lock());
        let Some(resident) = residents.jobs.get_mut(&job) else { return };
        resident.earlier_cpu_micros += resident.tasks.remove(&id).map_or(0, |(_, task)| task.metrics().cpu_micros);
        let spec = resident.spec.clone();
        if resident.tasks.is_empty() {
            residents.jobs.remove(&job);
        }
        drop(residents);

        // A job's own words go in fields, which are quoted, so that they cannot pass for another line.
        let task = spec.graph.vertices.get(id.subtask.vertex).map(|vertex| &*vertex.name);
        let (tenant, subtask) = (spec.tenant.as_deref(), id.subtask.index);
        match outcome {
            Outcome::Failed(cause) => {
                tracing::warn!(%job, tenant, task, subtask, cause = &**cause, "a task has failed")
            }
            Outcome::Finished => tracing::debug!(%job, tenant, task, subtask, "a task has finished"),
            Outcome::Cancelled => tracing::debug!(%job, tenant, task, subtask, "a task was cancelled"),
        }
    }
}

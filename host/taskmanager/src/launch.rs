//! Gives a task its thread.

use std::sync::Arc;
use std::thread;

use tidemill_budget::Budget;
use tidemill_budget::cpu::Share;
use tidemill_connectors::Split;
use tidemill_dataflow::{Exchange, Settings, StateSettings, Task, TaskControl, TaskError, TaskEvent};
use tidemill_protocol::{JobSpec, Outcome, TaskId, TaskSpec};
use tidemill_sandbox::{Console, Package};
use tidemill_storage::Storage;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

/// What a task's thread tells the TaskManager.
pub enum News {
    Event(TaskEvent),
    /// Is signalled once the JobManager has answered a ping that was sent after it.
    Ping(oneshot::Sender<()>),
    /// Comes last, and once the task has given back all its memory.
    Ended(Outcome),
}

pub struct Launch {
    pub id: TaskId,
    pub job: Arc<JobSpec>,
    pub spec: TaskSpec,
    pub exchange: Exchange,
    pub budget: Budget,
    pub cpu: Share,
    pub state: StateSettings,
    pub storage: Storage,
    pub control: TaskControl,
    pub console: Console,
    pub news: UnboundedSender<(TaskId, News)>,
}

impl Launch {
    /// Ends a task that was never started.
    pub fn end(self, outcome: Outcome) {
        _ = self.news.send((self.id, News::Ended(outcome)));
    }

    /// A task that cannot be started ends like any other, with [`News::Ended`].
    pub fn start(self, package: Package) {
        let Self { id, job, spec, exchange, budget, cpu, state, storage, control, console, news } = self;
        // If the TaskManager is gone, there is nobody to tell.
        let tell = move |what| _ = news.send((id, what));
        let (tell_event, tell_ping, tell_end) = (tell.clone(), tell.clone(), tell.clone());
        let task = Task {
            exchange,
            vertex: id.subtask.vertex,
            subtask: id.subtask.index,
            package,
            args: job.args.clone(),
            plan: job.plan.clone(),
            job: job.place,
            splits: spec.splits.into_iter().map(|it| Split { position: it.position, size: it.size }).collect(),
            readers: spec.readers,
            settings: Settings { batch_records: job.batch_records as usize, buffer_timeout: job.buffer_timeout },
            budget,
            cpu,
            control,
            job_id: id.attempt.job.to_string(),
            restore: spec.restore,
            state,
            storage,
            events: Arc::new(move |event| tell_event(News::Event(event))),
            confirm: Arc::new(move || {
                let (signal, answered) = oneshot::channel();
                tell_ping(News::Ping(signal));
                Box::pin(async {
                    if answered.await.is_err() {
                        std::future::pending().await
                    }
                })
            }),
            console,
        };
        let name = format!("task-{}-{}", id.subtask.vertex, id.subtask.index);
        let started = thread::Builder::new().name(name).spawn(move || {
            tell_end(News::Ended(match tidemill_dataflow::run(task) {
                Ok(()) => Outcome::Finished,
                Err(TaskError::Cancelled) => Outcome::Cancelled,
                Err(TaskError::Failed(cause)) => Outcome::Failed(cause),
            }));
        });
        if let Err(error) = started {
            let chain = &job.graph.vertices[id.subtask.vertex].name;
            let cause = format!("cannot start a thread for '{chain}': {error}. Lower the job's parallelism");
            tell(News::Ended(Outcome::Failed(cause)));
        }
    }
}

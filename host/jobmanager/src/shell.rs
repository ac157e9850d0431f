//! Gives the [`Machine`] a clock and its links, and does what it asks.

use std::collections::HashMap;
use std::pin::pin;
use std::time::{Duration, Instant};

use tidemill_protocol::{Heartbeats, JobId, LinkToTaskManager, Metrics, ToTaskManager};
use tidemill_sandbox::Package;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, WeakUnboundedSender, unbounded_channel};
use tokio::sync::watch;

use crate::machine::{Effect, Event, Machine, Submission, TaskManagerId};
use crate::{Error, JobReport, JobStatus, Program};

/// A running JobManager. It stops when its clones and its jobs' handles have all been dropped.
#[derive(Clone)]
pub struct JobManager(UnboundedSender<Command>);

pub struct JobHandle {
    job: JobId,
    manager: JobManager,
    pub name: String,
    /// The last one has the status [`JobStatus::Ended`].
    pub reports: watch::Receiver<JobReport>,
}

enum Command {
    Connect(LinkToTaskManager),
    Submit(Submission, Watched),
    Event(Event),
}

struct Watched {
    reports: watch::Sender<JobReport>,
    /// Keeps the job's code loaded, for TaskManagers in this process to find by its hash.
    _package: Package,
}

impl JobManager {
    pub fn start(heartbeats: Heartbeats, runtime: &Handle) -> Self {
        let (commands, inbox) = unbounded_channel();
        let shell = Shell {
            machine: Machine::new(heartbeats, Instant::now()),
            commands: commands.downgrade(),
            links: HashMap::new(),
            connections: 0,
            jobs: HashMap::new(),
        };
        runtime.spawn(shell.run(inbox));
        Self(commands)
    }

    pub fn connect(&self, link: LinkToTaskManager) {
        self.send(Command::Connect(link));
    }

    /// Starts all the program's jobs, or none. Blocks while it lists their input.
    pub fn submit(&self, program: &Program) -> Result<Vec<JobHandle>, Error> {
        let handles = program.submissions()?.into_iter().map(|submission| {
            let (job, name) = (submission.id, submission.spec.name.clone());
            let (status, elapsed, metrics) = (JobStatus::WaitingForSlots, Duration::ZERO, Metrics::default());
            let (sender, reports) = watch::channel(JobReport { job, status, elapsed, metrics });
            self.send(Command::Submit(submission, Watched { reports: sender, _package: program.package.clone() }));
            JobHandle { job, manager: self.clone(), name, reports }
        });
        Ok(handles.collect())
    }

    fn send(&self, command: Command) {
        // If the shell has gone with its runtime, a job's reports and a TaskManager's link close, which tells their ends.
        _ = self.0.send(command);
    }
}

impl JobHandle {
    /// Too late once the job has begun to publish its output.
    pub fn cancel(&self) {
        self.manager.send(Command::Event(Event::Cancel(self.job)));
    }
}

struct Shell {
    machine: Machine,
    commands: WeakUnboundedSender<Command>,
    links: HashMap<TaskManagerId, UnboundedSender<ToTaskManager>>,
    connections: u64,
    jobs: HashMap<JobId, Watched>,
}

impl Shell {
    async fn run(mut self, mut inbox: UnboundedReceiver<Command>) {
        let mut timer = pin!(tokio::time::sleep_until(self.machine.deadline().into()));
        loop {
            tokio::select! {
                command = inbox.recv() => match command {
                    Some(Command::Connect(link)) => self.connect(link),
                    Some(Command::Submit(submission, watched)) => {
                        self.jobs.insert(submission.id, watched);
                        self.handle(Event::Submit(submission));
                    }
                    Some(Command::Event(event)) => self.handle(event),
                    None => return,
                },
                () = &mut timer => self.handle(Event::Deadline),
            }
            if timer.deadline() != self.machine.deadline().into() {
                timer.as_mut().reset(self.machine.deadline().into());
            }
        }
    }

    fn connect(&mut self, LinkToTaskManager { outgoing, mut incoming }: LinkToTaskManager) {
        self.connections += 1;
        let (id, commands) = (TaskManagerId(self.connections), self.commands.clone());
        self.links.insert(id, outgoing);
        tokio::spawn(async move {
            let forward = |event| commands.upgrade().is_some_and(|it| it.send(Command::Event(event)).is_ok());
            while incoming.recv().await.is_some_and(|message| forward(Event::Message(id, message))) {}
            forward(Event::Disconnected(id));
        });
    }

    fn handle(&mut self, event: Event) {
        self.machine.handle(event, Instant::now());
        while let Some(effect) = self.machine.next_effect() {
            match effect {
                // A broken link is noticed at its incoming end.
                Effect::Send(to, message) => _ = self.links.get(&to).map(|link| link.send(message)),
                Effect::Disconnect(manager) => _ = self.links.remove(&manager),
                Effect::Report(report) => {
                    let (job, ended) = (report.job, matches!(report.status, JobStatus::Ended(_)));
                    if let Some(watched) = self.jobs.get(&job) {
                        watched.reports.send_replace(report);
                    }
                    if ended {
                        self.jobs.remove(&job);
                    }
                }
            }
        }
    }
}

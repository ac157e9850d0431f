//! Gives the [`Machine`] a clock and its links, and does what it asks.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::time::{Instant, SystemTime};

use tidemill_protocol::{Heartbeats, JobId, LinkToTaskManager, ToTaskManager};
use tidemill_sandbox::Package;
use tidemill_storage::Storage;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, WeakUnboundedSender, unbounded_channel};
use tokio::sync::{oneshot, watch};

use crate::machine::{Chore, Effect, Event, Machine, Reply, Request, Submission, TaskManagerId, Ticket};
use crate::{Error, JobHandle, JobReport, JobStatus, Program, Recovery, Restore, submit};

/// Takes a line for whoever watches the jobs.
pub type Notify = Arc<dyn Fn(&str) + Send + Sync>;

/// A running JobManager. It stops when its clones and its jobs' handles have all been dropped.
#[derive(Clone)]
pub struct JobManager {
    commands: UnboundedSender<Command>,
    pub(crate) storage: Storage,
    notify: Notify,
}

pub(crate) enum Command {
    Connect(LinkToTaskManager),
    Submit(Submission, Watched),
    Ask(JobId, Request, oneshot::Sender<Reply>),
    Event(Event),
}

pub(crate) struct Watched {
    reports: watch::Sender<JobReport>,
    chores: mpsc::Sender<Chore>,
    /// Keeps the job's code loaded, for TaskManagers in this process to find by its hash.
    _package: Package,
}

impl JobManager {
    /// It runs on the storage's runtime.
    pub fn start(heartbeats: Heartbeats, storage: Storage, notify: Notify) -> Self {
        let (commands, inbox) = unbounded_channel();
        let shell = Shell {
            machine: Machine::new(heartbeats, Instant::now()),
            commands: commands.downgrade(),
            links: HashMap::new(),
            connections: 0,
            jobs: HashMap::new(),
            askers: HashMap::new(),
            tickets: 0,
            notify: notify.clone(),
        };
        storage.runtime().spawn(shell.run(inbox));
        Self { commands, storage, notify }
    }

    pub fn connect(&self, link: LinkToTaskManager) {
        self.send(Command::Connect(link));
    }

    /// Starts all the program's jobs, or none. Blocks while it checks the snapshot, the input and the output.
    pub fn submit(
        &self,
        program: &Program,
        recovery: &Recovery,
        mut restore: Option<Restore>,
    ) -> Result<Vec<JobHandle>, Error> {
        restore.as_ref().map(|_| program.only_job()).transpose()?;
        let mut ready = Vec::new();
        for spec in &program.jobs {
            let (submission, keeper) = submit::prepare(spec, recovery, restore.take(), &self.storage, &self.notify)?;
            let (job, commands, folder) = (submission.id, self.commands.downgrade(), keeper.location());
            let chores = keeper.start(move |done| _ = forward(&commands, Event::Done(job, done)))?;
            ready.push((submission, folder, chores));
        }
        let handles = ready.into_iter().map(|(submission, checkpoint_folder, chores)| {
            let (id, spec) = (submission.id, submission.spec.clone());
            let (sender, reports) = watch::channel(JobReport::submitted(id));
            let watched = Watched { reports: sender, chores, _package: program.package.clone() };
            self.send(Command::Submit(submission, watched));
            let (savepoint_dir, submitted) = (recovery.savepoint_dir.clone(), SystemTime::now());
            JobHandle { id, spec, submitted, checkpoint_folder, savepoint_dir, reports, manager: self.clone() }
        });
        Ok(handles.collect())
    }

    pub(crate) fn send(&self, command: Command) {
        // If the shell has gone with its runtime, a job's reports and a TaskManager's link close, which tells their ends.
        _ = self.commands.send(command);
    }
}

/// Returns whether the shell is still there.
fn forward(commands: &WeakUnboundedSender<Command>, event: Event) -> bool {
    commands.upgrade().is_some_and(|commands| commands.send(Command::Event(event)).is_ok())
}

struct Shell {
    machine: Machine,
    commands: WeakUnboundedSender<Command>,
    links: HashMap<TaskManagerId, UnboundedSender<ToTaskManager>>,
    connections: u64,
    jobs: HashMap<JobId, Watched>,
    askers: HashMap<Ticket, oneshot::Sender<Reply>>,
    tickets: u64,
    notify: Notify,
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
                    Some(Command::Ask(job, request, asker)) => {
                        self.tickets += 1;
                        self.askers.insert(Ticket(self.tickets), asker);
                        self.handle(Event::Ask(job, Ticket(self.tickets), request));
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
            while incoming.recv().await.is_some_and(|message| forward(&commands, Event::Message(id, message))) {}
            forward(&commands, Event::Disconnected(id));
        });
    }

    fn handle(&mut self, event: Event) {
        self.machine.handle(event, Instant::now());
        while let Some(effect) = self.machine.next_effect() {
            match effect {
                // A broken link is noticed at its incoming end.
                Effect::Send(to, message) => _ = self.links.get(&to).map(|link| link.send(message)),
                Effect::Disconnect(manager) => _ = self.links.remove(&manager),
                Effect::Reply(ticket, reply) => _ = self.askers.remove(&ticket).map(|asker| asker.send(reply)),
                Effect::Chore(job, chore) => _ = self.jobs.get(&job).map(|watched| watched.chores.send(chore)),
                Effect::Notice(line) => (self.notify)(&line),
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

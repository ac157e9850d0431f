//! Gives the [`Machine`] a clock and its links, and does what it asks.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tidemill_protocol::{Heartbeats, JobId, LinkToTaskManager, LogStream, ToJobManager, ToTaskManager};
use tidemill_storage::Fence;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, WeakUnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use crate::job::Log;
use crate::machine::{
    Chore, Clock, Effect, Event, JobReport, Machine, Order, Reply, Request, Rules, Submission, TaskManagerId,
    TaskManagerReport, Ticket,
};
use crate::now_millis;
use crate::profiles::{self, Profiles};

/// With the size of a TaskManager's outbox, this caps how fast a job can print.
const LOG_PAUSE: Duration = Duration::from_millis(20);

pub enum Command {
    Connect(LinkToTaskManager),
    Submit(Box<Submission>, Watcher),
    Ask(JobId, Request, oneshot::Sender<Reply>),
    Event(Event),
    Describe(oneshot::Sender<Vec<TaskManagerReport>>),
    /// With where the orders for the provider go.
    Supply(Rules, UnboundedSender<Order>),
    Headroom(oneshot::Sender<usize>),
    IsActive(JobId, oneshot::Sender<bool>),
    Profile(profiles::Request),
    /// Sends the TaskManagers home. The sender is dropped when they have gone.
    Dismiss(oneshot::Sender<()>),
    Stop,
}

/// Where a job's effects go.
pub struct Watcher {
    pub reports: UnboundedSender<Box<JobReport>>,
    pub chores: UnboundedSender<Chore>,
    pub log: Arc<Log>,
}

struct Shell {
    machine: Machine,
    fence: Fence,
    commands: WeakUnboundedSender<Command>,
    links: HashMap<TaskManagerId, UnboundedSender<ToTaskManager>>,
    connections: u64,
    jobs: HashMap<JobId, Watcher>,
    askers: HashMap<Ticket, oneshot::Sender<Reply>>,
    tickets: u64,
    profiles: Profiles,
    dismissal: Option<oneshot::Sender<()>>,
    provider: Option<UnboundedSender<Order>>,
}

pub fn start(heartbeats: Heartbeats, fence: Fence, runtime: &Handle) -> UnboundedSender<Command> {
    let (commands, inbox) = unbounded_channel();
    let shell = Shell {
        machine: Machine::new(heartbeats, Clock { started: Instant::now(), started_millis: now_millis() }),
        fence,
        commands: commands.downgrade(),
        links: HashMap::new(),
        connections: 0,
        jobs: HashMap::new(),
        askers: HashMap::new(),
        tickets: 0,
        profiles: Profiles::default(),
        dismissal: None,
        provider: None,
    };
    runtime.spawn(shell.run(inbox));
    commands
}

impl Shell {
    async fn run(mut self, mut inbox: UnboundedReceiver<Command>) {
        let mut timer = pin!(tokio::time::sleep_until(self.machine.deadline().into()));
        loop {
            tokio::select! {
                command = inbox.recv() => match command.filter(|_| self.fence.check().is_ok()) {
                    None | Some(Command::Stop) => return,
                    Some(Command::Connect(link)) => self.connect(link),
                    Some(Command::Submit(submission, watcher)) => {
                        self.jobs.insert(submission.report.job, watcher);
                        self.handle(Event::Submit(submission));
                    }
                    Some(Command::Ask(job, request, asker)) => {
                        self.tickets += 1;
                        self.askers.insert(Ticket(self.tickets), asker);
                        self.handle(Event::Ask(job, Ticket(self.tickets), request));
                    }
                    Some(Command::Event(event)) => self.handle(event),
                    Some(Command::Describe(asker)) => _ = asker.send(self.machine.task_managers()),
                    Some(Command::Supply(rules, provider)) => {
                        self.provider = Some(provider);
                        self.handle(Event::Supply(rules));
                    }
                    Some(Command::Headroom(asker)) => _ = asker.send(self.machine.headroom()),
                    Some(Command::IsActive(job, asker)) => _ = asker.send(self.machine.is_active(job)),
                    Some(Command::Profile(request)) => self.profiles.ask(request),
                    Some(Command::Dismiss(gone)) => {
                        self.links.values().for_each(|link| _ = link.send(ToTaskManager::Dismiss));
                        (self.dismissal, self.provider) = (Some(gone), None);
                    }
                },
                () = &mut timer => match self.fence.check() {
                    Ok(()) => self.handle(Event::Deadline),
                    Err(_) => return,
                },
            }
            self.dismissal.take_if(|_| self.links.is_empty());
            let deadline = self.machine.deadline().into();
            if timer.deadline() != deadline {
                timer.as_mut().reset(deadline);
            }
        }
    }

    fn connect(&mut self, LinkToTaskManager { outgoing, mut incoming }: LinkToTaskManager) {
        self.connections += 1;
        let (id, commands) = (TaskManagerId(self.connections), self.commands.clone());
        let forward = move |event| commands.upgrade().is_some_and(|it| it.send(Command::Event(event)).is_ok());
        self.links.insert(id, outgoing);
        tokio::spawn(async move {
            while incoming.recv().await.is_some_and(|message| forward(Event::Message(id, message))) {}
            forward(Event::Disconnected(id));
        });
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Message(from, ToJobManager::Log(job, entries)) => return self.take_log(from, job, entries),
            Event::Message(_, ToJobManager::Profile { request, answer }) => {
                return self.profiles.answer(request, answer);
            }
            Event::Message(from, ToJobManager::Register(ref member, ref slots)) => {
                self.profiles.register(&member.peer.id, self.links.get(&from));
                tracing::info!("TaskManager {} has joined with {} slots", member.name, slots.len());
            }
            _ => {}
        }
        self.machine.handle(event, Instant::now());
        while let Some(effect) = self.machine.next_effect() {
            match effect {
                // A broken link is noticed at its incoming end.
                Effect::Send(to, message) => _ = self.links.get(&to).map(|link| link.send(message)),
                Effect::Disconnect(manager, line) => {
                    self.links.remove(&manager);
                    line.into_iter().for_each(|line| tracing::info!("{line}"));
                }
                Effect::Provide(order) => _ = self.provider.as_ref().map(|provider| provider.send(order)),
                Effect::Log(line) => tracing::info!("{line}"),
                Effect::Reply(ticket, reply) => _ = self.askers.remove(&ticket).map(|asker| asker.send(reply)),
                Effect::Chore(job, chore) => _ = self.jobs.get(&job).map(|watcher| watcher.chores.send(chore)),
                Effect::Notice(job, line) => _ = self.jobs.get(&job).map(|watcher| watcher.log.notice(&line)),
                Effect::Report(report) if report.has_ended() => {
                    _ = self.jobs.remove(&report.job).map(|watcher| watcher.reports.send(report));
                }
                Effect::Report(report) => _ = self.jobs.get(&report.job).map(|watcher| watcher.reports.send(report)),
            }
        }
    }

    fn take_log(&self, from: TaskManagerId, job: JobId, entries: Vec<(LogStream, String)>) {
        let Some((link, watcher)) = self.links.get(&from).zip(self.jobs.get(&job)) else { return };
        let (link, log) = (link.downgrade(), watcher.log.clone());
        entries.into_iter().for_each(|(stream, text)| log.append(stream, text));
        tokio::spawn(async move {
            tokio::time::sleep(LOG_PAUSE).await;
            log.room().await;
            _ = link.upgrade().map(|link| link.send(ToTaskManager::LogTaken(job)));
        });
    }
}

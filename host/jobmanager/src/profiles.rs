//! Passes requests for profiles to the TaskManagers, and their answers back. No state machine need know of them.

use std::collections::HashMap;
use std::time::Duration;

use tidemill_graph::Subtask;
use tidemill_protocol::{JobId, Profile, ToTaskManager};
use tokio::sync::mpsc::{UnboundedSender, WeakUnboundedSender};
use tokio::sync::oneshot;

use crate::JobManager;
use crate::shell::Command;

/// How late an answer may be.
const PATIENCE: Duration = Duration::from_secs(10);

type Answer = Result<Profile, String>;

pub struct Request {
    /// The id of the TaskManager's process.
    peer: String,
    job: JobId,
    subtask: Subtask,
    duration: Duration,
    asker: oneshot::Sender<Answer>,
}

#[derive(Default)]
pub struct Profiles {
    links: HashMap<String, WeakUnboundedSender<ToTaskManager>>,
    askers: HashMap<u64, oneshot::Sender<Answer>>,
    requests: u64,
}

impl Profiles {
    pub fn register(&mut self, peer: &str, link: Option<&UnboundedSender<ToTaskManager>>) {
        self.links.retain(|_, link| link.strong_count() > 0);
        self.links.extend(link.map(|link| (peer.to_owned(), link.downgrade())));
    }

    pub fn ask(&mut self, Request { peer, job, subtask, duration, asker }: Request) {
        self.askers.retain(|_, asker| !asker.is_closed());
        self.requests += 1;
        let (request, link) = (self.requests, self.links.get(&peer).and_then(WeakUnboundedSender::upgrade));
        if link.is_some_and(|link| link.send(ToTaskManager::Profile { request, job, subtask, duration }).is_ok()) {
            self.askers.insert(request, asker);
        }
    }

    pub fn answer(&mut self, request: u64, answer: Answer) {
        _ = self.askers.remove(&request).map(|asker| asker.send(answer));
    }
}

impl JobManager {
    /// Samples a task that runs on the TaskManager `peer`.
    pub(crate) async fn profile(&self, peer: String, job: JobId, subtask: Subtask, duration: Duration) -> Answer {
        let (asker, answer) = oneshot::channel();
        self.send(Command::Profile(Request { peer, job, subtask, duration, asker }));
        let answer = tokio::time::timeout(duration + PATIENCE, answer).await.ok().and_then(Result::ok);
        answer.unwrap_or_else(|| Err(format!("the TaskManager of subtask {} does not answer", subtask.index)))
    }
}

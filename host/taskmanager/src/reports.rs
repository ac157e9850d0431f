//! Decides what the JobManager has yet to hear of a task.

use std::sync::Arc;
use std::time::Duration;

use tidemill_dataflow::TaskControl;
use tidemill_protocol::{Details, Metrics, Profile, ToJobManager};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

/// A busy task's details change all the time, and may be large.
const DETAILS_PAUSE: Duration = Duration::from_secs(1);

pub struct Reported {
    slot: Option<usize>,
    metrics: Metrics,
    details: Arc<Details>,
    details_due: Instant,
}

impl Reported {
    pub fn nothing(slot: Option<usize>) -> Self {
        Self { slot, metrics: Metrics::default(), details: Arc::default(), details_due: Instant::now() }
    }

    pub fn new_metrics(&mut self, task: &TaskControl) -> Option<Metrics> {
        let metrics = task.metrics();
        metrics.are_news_after(&self.metrics).then(|| {
            self.metrics = metrics;
            metrics
        })
    }

    /// As [`Self::last_details`], but not too often.
    pub fn new_details(&mut self, task: &TaskControl, now: Instant) -> Option<Arc<Details>> {
        if now < self.details_due {
            return None;
        }
        self.details_due = now + DETAILS_PAUSE;
        self.last_details(task)
    }

    /// Unless they are those that were sent.
    pub fn last_details(&mut self, task: &TaskControl) -> Option<Arc<Details>> {
        let details = Details { slot: self.slot, ..task.details() };
        (*self.details != details).then(|| {
            self.details = Arc::new(details);
            self.details.clone()
        })
    }
}

/// Answers [`tidemill_protocol::ToTaskManager::Profile`], once the time is up.
pub fn profile(
    task: Option<&TaskControl>,
    index: u32,
    request: u64,
    duration: Duration,
    link: &UnboundedSender<ToJobManager>,
) {
    let link = link.downgrade();
    let recording = task.ok_or_else(|| format!("subtask {index} is no longer running")).and_then(|task| {
        task.record_profile().ok_or_else(|| format!("subtask {index} is being sampled by too many others. Try again"))
    });
    tokio::spawn(async move {
        if recording.is_ok() {
            tokio::time::sleep(duration).await;
        }
        let answer = recording.map(|it| it.finish()).map(|(functions, stacks)| Profile { functions, stacks });
        if let Some(link) = link.upgrade() {
            _ = link.send(ToJobManager::Profile { request, answer });
        }
    });
}

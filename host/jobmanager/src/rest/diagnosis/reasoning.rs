//! From a job's figures to what most needs saying about it. Pure.

use std::time::Duration;

use serde::Serialize;
use tidemill_graph::Subtask;
use tidemill_protocol::{Holder, Outcome};
use utoipa::ToSchema;

use super::words::{date, headline, percent, quoted, records, span};
use crate::JobStatus;
use crate::machine::Failure;
use crate::rest::history::Standstill;

/// The share of its time from which a busy task is a bottleneck.
const SATURATED: f64 = 0.8;
/// That share, if those before it are held back as much.
const STRAINED: f64 = 0.5;
/// How long a watermark may stand still before that is worth saying.
const STALL: Duration = Duration::from_secs(10);
/// Readers that have read so much past a stalled watermark may have been paused for it, and only seem to lack input.
const FAR_AHEAD: u64 = 10_000;
/// How long a failure is the news, in milliseconds, so that a job that keeps failing is never called healthy.
const RECENT: i64 = 20_000;

pub struct Situation<'a> {
    pub now: i64,
    pub status: &'a JobStatus,
    /// Why it has no slots.
    pub waiting: Option<String>,
    pub restarts: u32,
    /// The latest.
    pub failure: Option<&'a Failure>,
    pub stopped_at: Option<&'a str>,
    /// Upstream first.
    pub chains: Vec<Chain<'a>>,
}

#[derive(Default)]
pub struct Chain<'a> {
    pub name: &'a str,
    /// Places among the chains.
    pub senders: Vec<usize>,
    pub subtasks: Vec<Load>,
    pub standstill: Standstill,
}

/// A subtask's last seconds.
#[derive(Clone, Default)]
pub struct Load {
    pub is_starting: bool,
    /// Shares of its time. Waiting for lookups counts as backpressure.
    pub busy: f64,
    pub backpressured: f64,
    pub cpu_cores: f64,
    /// Records a second, from sources and from other tasks.
    pub read: f64,
    pub received: f64,
    pub looks_up: bool,
    pub watermark: Option<i64>,
    pub holder: Option<Holder>,
}

/// Later releases may add kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DiagnosisKind {
    Waiting,
    Starting,
    Healthy,
    Idle,
    Bottleneck,
    Skew,
    Watermark,
    Restarting,
    Failed,
    Stopping,
    Ended,
}

#[derive(Debug)]
pub struct Finding {
    pub kind: DiagnosisKind,
    pub sentence: String,
    pub advice: Option<String>,
    pub culprit: Option<Subtask>,
}

impl DiagnosisKind {
    fn says(self, sentence: impl Into<String>) -> Finding {
        Finding { kind: self, sentence: sentence.into(), advice: None, culprit: None }
    }
}

impl Finding {
    fn advises(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    fn blames(self, culprit: impl Into<Option<Subtask>>) -> Self {
        Self { culprit: culprit.into(), ..self }
    }
}

pub fn diagnose(job: &Situation) -> Finding {
    let running = || job.stalled_watermark().or_else(|| job.bottleneck()).or_else(|| job.blockage());
    job.lifecycle().or_else(running).unwrap_or_else(|| job.ease())
}

impl Situation<'_> {
    fn tasks(&self) -> impl Iterator<Item = (Subtask, &Load)> {
        self.chains.iter().enumerate().flat_map(|(vertex, chain)| {
            (0..).zip(&chain.subtasks).map(move |(index, load)| (Subtask { vertex, index }, load))
        })
    }

    fn load(&self, subtask: Subtask) -> Option<&Load> {
        self.chains.get(subtask.vertex)?.subtasks.get(subtask.index as usize)
    }

    fn name(&self, subtask: Subtask) -> String {
        quoted(self.chains[subtask.vertex].name)
    }

    fn is_flowing(&self) -> bool {
        self.tasks().any(|(_, load)| load.read + load.received > 0.0)
    }

    /// Whatever keeps it from simply running.
    fn lifecycle(&self) -> Option<Finding> {
        use DiagnosisKind::{Ended, Failed, Restarting, Starting, Stopping, Waiting};
        let failed_at = self.failure.and_then(|failure| failure.subtask);
        let cause = self.failure.map_or_else(String::new, |failure| format!(": {}", headline(&failure.cause)));
        let ago = self.failure.map_or(RECENT, |failure| (self.now - failure.at).max(0));
        let starting = self.tasks().filter(|(_, load)| load.is_starting).count();
        Some(match (self.status, &self.waiting) {
            (JobStatus::Stopping(Outcome::Failed(cause)) | JobStatus::Ended(Outcome::Failed(cause)), _) => {
                Failed.says(format!("The job has failed: {}.", headline(cause))).blames(failed_at)
            }
            (JobStatus::Ended(Outcome::Cancelled), _) => Ended.says("The job was cancelled."),
            (JobStatus::Ended(Outcome::Finished), _) => match self.stopped_at {
                Some(snapshot) => Ended.says("The job was stopped.").advises(format!("Its state is at {snapshot}")),
                None => Ended.says("The job has finished its input."),
            },
            (JobStatus::Stopping(Outcome::Cancelled), _) => Stopping.says("The job is being cancelled."),
            (JobStatus::Stopping(_) | JobStatus::Finishing, _) => {
                Stopping.says("The job is publishing its last output.")
            }
            (_, Some(shortage)) => Waiting
                .says(format!("The job is waiting for slots: {shortage}."))
                .advises("It starts as soon as it can have all its slots. A lower parallelism needs fewer."),
            (JobStatus::Restarting, _) => Restarting.says(format!("The job is restarting{cause}.")).blames(failed_at),
            _ if ago < RECENT && self.restarts > 0 => {
                let ago = span(Duration::from_millis(ago as u64));
                Restarting.says(format!("The job was restarted after a failure {ago} ago{cause}.")).blames(failed_at)
            }
            (JobStatus::WaitingForSlots, _) => Starting.says("The job is being given its slots."),
            _ if starting > 0 => {
                let all = self.tasks().count();
                Starting
                    .says(format!("The job is starting, with {} of {all} tasks running.", all - starting))
                    .advises("A task first loads the package and restores its state.")
            }
            _ => return None,
        })
    }

    /// Of the first chain whose watermark has stood still: its subtask that is furthest behind, and the reader that
    /// it waits for, however far upstream.
    fn stall(&self) -> Option<(Subtask, Subtask)> {
        let stalled = self.tasks().filter(|(subtask, load)| {
            self.chains[subtask.vertex].standstill.time >= STALL && matches!(load.holder, Some(Holder::Input(_)))
        });
        let (held, _) = stalled.min_by_key(|(subtask, load)| (subtask.vertex, load.watermark))?;
        let upstream = |&subtask: &Subtask| match self.load(subtask)?.holder {
            // Holders are reported by TaskManagers, so one might lead nowhere, or round in a circle.
            Some(Holder::Input(next)) if next.vertex < subtask.vertex && self.load(next).is_some() => Some(next),
            _ => None,
        };
        Some((held, std::iter::successors(Some(held), upstream).last()?))
    }

    fn input_name(&self, reader: Subtask) -> String {
        match self.load(reader).and_then(|load| load.holder.as_ref()) {
            Some(Holder::Split(split)) => format!("split “{split}” of {}", self.name(reader)),
            _ => format!("subtask {} of {}", reader.index + 1, self.name(reader)),
        }
    }

    fn stalled_watermark(&self) -> Option<Finding> {
        let (held, reader) = self.stall()?;
        let (standstill, reading) = (self.chains[held.vertex].standstill, self.load(reader)?);
        let is_only_slow = reading.backpressured >= STRAINED;
        if is_only_slow || !(self.is_flowing() || standstill.records_read >= FAR_AHEAD) {
            return None;
        }
        let stood = date(self.load(held)?.watermark).map_or("not moved".into(), |date| format!("stood at {date}"));
        let (input, time) = (self.input_name(reader), span(standstill.time));
        let sentence = format!("The watermark is held back by {input}: it has {stood} for {time}.");
        let advice = "No window closes until that input's time moves on. If it may be silent, give the job's \
                      watermarks a time after which a split is idle.";
        Some(DiagnosisKind::Watermark.says(sentence).advises(advice).blames(reader))
    }

    /// The greatest share of its time for which a task that sends to this chain is held back.
    fn pressure_on(&self, vertex: usize) -> f64 {
        let senders = self.chains[vertex].senders.iter().flat_map(|&sender| &self.chains[sender].subtasks);
        senders.map(|load| load.backpressured).fold(0.0, f64::max)
    }

    fn bottleneck(&self) -> Option<Finding> {
        let pressures: Vec<_> = (0..self.chains.len()).map(|vertex| self.pressure_on(vertex)).collect();
        let candidates = self.tasks().map(|(subtask, load)| (subtask, load, pressures[subtask.vertex]));
        let (subtask, load, pressure) = candidates
            .filter(|&(_, load, pressure)| {
                load.busy >= SATURATED || (load.busy.min(pressure) >= STRAINED && load.backpressured < 1.0 - SATURATED)
            })
            .max_by(|a, b| (a.1.busy + a.2).total_cmp(&(b.1.busy + b.2)))?;
        if let Some(skew) = self.skew(subtask, load) {
            return Some(skew);
        }

        let mut sentence =
            format!("{} is the bottleneck: it is busy {} of the time", self.name(subtask), percent(load.busy));
        if pressure >= 0.1 {
            sentence += &format!(", and what comes before it waits {} of the time", percent(pressure));
        }
        let advice = if load.cpu_cores < load.busy * STRAINED {
            format!(
                "It has a core only {} of the time, so it sleeps, waits for a sink or a disk, or shares too few cores.",
                percent(load.cpu_cores)
            )
        } else {
            "It computes all that time. More subtasks will help if there are cores for them.".into()
        };
        Some(DiagnosisKind::Bottleneck.says(sentence + ".").advises(advice).blames(subtask))
    }

    /// If the other subtasks of the busy one's chain have much less to do.
    fn skew(&self, subtask: Subtask, load: &Load) -> Option<Finding> {
        let Chain { subtasks, senders, .. } = &self.chains[subtask.vertex];
        let (count, taken) = (subtasks.len() as f64, |load: &Load| load.read + load.received);
        let others = (subtasks.iter().map(|it| it.busy).sum::<f64>() - load.busy) / (count - 1.0);
        if subtasks.len() == 1 || others > load.busy / 2.0 {
            return None;
        }
        let share = taken(load) / subtasks.iter().map(taken).sum::<f64>();
        let advice = if share.is_nan() || share * count < 1.25 {
            "It takes no more records than the others, so its records cost more, or its machine is slower.".into()
        } else if senders.is_empty() {
            format!("It reads {} of the records. Cut the input into more splits of like size.", percent(share))
        } else {
            format!("It takes {} of the records, so more subtasks will hardly help. Use a finer key.", percent(share))
        };
        let (number, name, busy, others) = (subtask.index + 1, self.name(subtask), percent(load.busy), percent(others));
        let sentence = format!(
            "Subtask {number} of {name} is the bottleneck: it is busy {busy} of the time, and the others {others}."
        );
        Some(DiagnosisKind::Skew.says(sentence).advises(advice).blames(subtask))
    }

    /// Backpressure that no busy task explains starts at the last chain that feels it.
    fn blockage(&self) -> Option<Finding> {
        let (subtask, load) = self.tasks().filter(|(_, load)| load.backpressured >= STRAINED).last()?;
        let (name, share, kind) = (self.name(subtask), percent(load.backpressured), DiagnosisKind::Bottleneck);
        let finding = if load.looks_up {
            kind.says(format!("{name} is the bottleneck: it waits for its lookups {share} of the time."))
                .advises("Raise the lookup's concurrency, cache its answers, or let them come unordered.")
        } else {
            kind.says(format!("{name} is held back {share} of the time, though nothing after it is busy.")).advises(
                "The network may be the limit, or the next chain waits for a broadcast input or a checkpoint's barrier.",
            )
        };
        Some(finding.blames(subtask))
    }

    fn ease(&self) -> Finding {
        let busiest = self.tasks().max_by(|a, b| a.1.busy.total_cmp(&b.1.busy));
        let Some((subtask, load)) = busiest.filter(|_| self.is_flowing()) else {
            let advice =
                self.stall().map(|(_, reader)| format!("Its watermark waits for {}.", self.input_name(reader)));
            return Finding { advice, ..DiagnosisKind::Idle.says("The job is waiting for input.") };
        };
        let read = records(self.tasks().map(|(_, load)| load.read).sum());
        let (name, busy) = (self.name(subtask), percent(load.busy));
        DiagnosisKind::Healthy.says(format!(
            "The job keeps up at {read} a second: its busiest chain, {name}, is busy {busy} of the time."
        ))
    }
}

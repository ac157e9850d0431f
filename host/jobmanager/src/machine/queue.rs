//! Whose turn it is for free slots, and why the others wait.
//!
//! A job gets all that it lacks or nothing, so that new jobs never wait for each other's slots. Jobs that have run
//! come first, then those of the tenant that holds the fewest slots, then the earliest. One that does not fit is passed.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::{self, Display};

use tidemill_protocol::JobId;

/// `None` on a cluster without tenants.
pub type Tenant = Option<String>;

/// `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    pub slots: Option<usize>,
    pub jobs: Option<usize>,
}

/// Why a job waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Slots { needed: usize, free: usize },
    SlotQuota { needed: usize, held: usize, quota: usize },
    JobQuota { quota: usize },
}

impl Display for Shortage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slots = |count| if count == 1 { "1 slot".to_owned() } else { format!("{count} slots") };
        match *self {
            Self::Slots { needed, free } => {
                let verb = if free == 1 { "is" } else { "are" };
                write!(formatter, "it needs {}, and {free} {verb} free", slots(needed))
            }
            Self::SlotQuota { needed, held, quota } => {
                let (needed, quota) = (slots(needed), slots(quota));
                write!(formatter, "it needs {needed}, and its tenant holds {held} of a quota of {quota}")
            }
            Self::JobQuota { quota } => write!(formatter, "its tenant has reached its quota of {quota} running jobs"),
        }
    }
}

#[derive(Clone, Default)]
pub struct Queue {
    jobs: BTreeMap<JobId, Need>,
    arrivals: u64,
    quotas: BTreeMap<String, Quota>,
    /// Slots that are kept for the job that follows this one.
    kept: BTreeMap<JobId, (Tenant, usize)>,
    is_settled: bool,
    news: VecDeque<(JobId, Option<Shortage>)>,
}

#[derive(Clone)]
struct Need {
    tenant: Tenant,
    follows: Option<JobId>,
    arrival: u64,
    held: usize,
    missing: usize,
    has_run: bool,
    shortage: Option<Shortage>,
}

impl Need {
    fn owed(&self) -> usize {
        if self.held > 0 { self.missing } else { 0 }
    }
}

/// One pass over the jobs that lack slots.
#[derive(Default)]
pub struct Round(BTreeMap<Tenant, Standing>);

#[derive(Default)]
struct Standing {
    slots: usize,
    /// Those that jobs have lost while they hold others. They get them back whatever the quota, so they count against it.
    owed: usize,
    jobs: usize,
    /// Whether each is new, and its arrival, with the next in turn last.
    waiting: Vec<(bool, u64, JobId)>,
}

pub struct Turn {
    pub job: JobId,
    pub tenant: Tenant,
    pub missing: usize,
}

impl Queue {
    pub fn add(&mut self, job: JobId, tenant: Tenant, slots: usize, follows: Option<JobId>) {
        self.arrivals += 1;
        let (arrival, has_run) = (self.arrivals, follows.is_some());
        self.jobs.insert(job, Need { tenant, follows, arrival, held: 0, missing: slots, has_run, shortage: None });
        self.reconsider();
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, job: JobId) -> bool {
        self.jobs.remove(&job).inspect(|_| self.reconsider()).is_some()
    }

    pub fn lose_slot(&mut self, job: JobId) {
        if let Some(need) = self.jobs.get_mut(&job) {
            (need.held, need.missing) = (need.held - 1, need.missing + 1);
            self.reconsider();
        }
    }

    pub fn set_quotas(&mut self, quotas: BTreeMap<String, Quota>) {
        self.quotas = quotas;
        self.reconsider();
    }

    /// Keeps so many slots from all but the jobs that follow `job`. With 0 it keeps none.
    pub fn keep(&mut self, job: JobId, tenant: Tenant, slots: usize) {
        self.kept.insert(job, (tenant, slots));
        self.kept.retain(|_, (_, slots)| *slots > 0);
        self.reconsider();
    }

    /// The slots that are kept and not held, and for whom.
    pub fn unclaimed(&self) -> impl Iterator<Item = (&Tenant, usize)> {
        self.kept.iter().map(|(&job, (tenant, slots))| (tenant, slots.saturating_sub(self.heirs(job).1)))
    }

    /// How many jobs are `job` or follow it, and the slots that they hold.
    fn heirs(&self, job: JobId) -> (usize, usize) {
        let heirs = self.jobs.iter().filter(|&(&other, need)| other == job || need.follows == Some(job));
        heirs.fold((0, 0), |(heirs, held), (_, need)| (heirs + 1, held + need.held))
    }

    pub fn shortage(&self, job: JobId) -> Option<Shortage> {
        self.jobs.get(&job)?.shortage
    }

    pub fn reconsider(&mut self) {
        self.is_settled = false;
    }

    /// A change in why a job waits.
    pub fn next_news(&mut self) -> Option<(JobId, Option<Shortage>)> {
        self.news.pop_front()
    }

    /// Of jobs that have each lost slots and wait while they hold the rest, one that must let go so that another can run.
    pub fn in_the_way(&self) -> Option<JobId> {
        let stuck =
            self.jobs.iter().filter(|(_, need)| need.held > 0).filter_map(|(&job, need)| match need.shortage? {
                Shortage::Slots { needed, free } => Some((need.arrival, job, need.held, needed - free)),
                Shortage::SlotQuota { .. } | Shortage::JobQuota { .. } => None,
            });
        let stuck: Vec<_> = stuck.collect();
        let all_held: usize = stuck.iter().map(|&(_, _, held, _)| held).sum();
        let first = stuck.iter().filter(|&&(_, _, held, lacking)| lacking <= all_held - held).min()?;
        stuck.iter().filter(|&other| other != first).max().map(|&(_, job, ..)| job)
    }

    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    pub fn begin_round(&mut self) -> Round {
        let mut round = Round::default();
        if !std::mem::replace(&mut self.is_settled, true) {
            for (&job, need) in &self.jobs {
                let standing = round.0.entry(need.tenant.clone()).or_default();
                (standing.slots, standing.jobs) =
                    (standing.slots + need.held, standing.jobs + usize::from(need.has_run));
                standing.owed += need.owed();
                standing.waiting.extend((need.missing > 0).then_some((!need.has_run, need.arrival, job)));
            }
            round.0.values_mut().for_each(|standing| standing.waiting.sort_unstable_by(|a, b| b.cmp(a)));
        }
        round
    }

    pub fn next_turn(&self, round: &mut Round) -> Option<Turn> {
        let rank = |it: &Standing| it.waiting.last().map(|&(is_new, arrival, _)| (is_new, it.slots, arrival));
        let (tenant, standing) =
            round.0.iter_mut().filter(|(_, it)| !it.waiting.is_empty()).min_by_key(|(_, it)| rank(it))?;
        let (.., job) = standing.waiting.pop()?;
        Some(Turn { job, tenant: tenant.clone(), missing: self.jobs[&job].missing })
    }

    /// Returns whether the job gets its slots, of the `free` ones that its tenant may use.
    pub fn decide(&mut self, round: &mut Round, turn: &Turn, free: usize) -> bool {
        let (Some(need), Some(standing)) = (self.jobs.get(&turn.job), round.0.get_mut(&turn.tenant)) else {
            return false;
        };
        let (mut free, mut held, mut jobs, needed) =
            (free, standing.slots + standing.owed, standing.jobs, need.missing);
        for (&job, (tenant, slots)) in self.kept.iter().filter(|&(&job, _)| need.follows != Some(job)) {
            let (heirs, theirs) = self.heirs(job);
            free = free.saturating_sub(slots.saturating_sub(theirs));
            if *tenant == turn.tenant {
                (held, jobs) = (held + slots.saturating_sub(theirs), jobs + usize::from(heirs == 0));
            }
        }
        let quota = turn.tenant.as_ref().and_then(|tenant| self.quotas.get(tenant)).copied().unwrap_or_default();
        let shortage = match quota {
            Quota { jobs: Some(quota), .. } if !need.has_run && jobs >= quota => Some(Shortage::JobQuota { quota }),
            // A job that has only lost some of its slots is not made to wait, with the rest, for a lowered quota.
            Quota { slots: Some(quota), .. } if need.held == 0 && held + needed > quota => {
                Some(Shortage::SlotQuota { needed, held, quota })
            }
            _ => (needed > free).then_some(Shortage::Slots { needed, free }),
        };
        let Some(need) = self.jobs.get_mut(&turn.job) else { return false };
        if std::mem::replace(&mut need.shortage, shortage) != shortage {
            self.news.push_back((turn.job, shortage));
        }
        if shortage.is_none() {
            (standing.slots, standing.jobs) = (standing.slots + needed, standing.jobs + usize::from(!need.has_run));
            standing.owed -= need.owed();
            (need.held, need.missing, need.has_run) = (need.held + needed, 0, true);
            // Those that were passed have fewer free slots to speak of.
            self.is_settled = false;
        }
        shortage.is_none()
    }
}

//! Decides which TaskManagers the provider starts and releases.
//!
//! It has one order under way at a time, so a listing is never older than an order that has been answered, and nothing is
//! queued for a need that has passed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tidemill_providers::{Worker, WorkerState};

use super::demand::{Census, Demand};

const BUSY_LISTING: Duration = Duration::from_millis(500);
const QUIET_LISTING: Duration = Duration::from_secs(2);
/// A TaskManager whose link merely broke is back within this time.
const REJOIN_TIME: Duration = Duration::from_secs(2);
/// One that an earlier JobManager started has had most of its time.
const ADOPTION_TIME: Duration = Duration::from_secs(30);
const MOST_DOUBLINGS: u32 = 5;

#[derive(Clone, Debug)]
pub struct Rules {
    /// What names begin with, and the seed for the rest.
    pub prefix: String,
    pub seed: u64,
    /// Of each new TaskManager.
    pub slots: usize,
    pub min_slots: usize,
    pub max_slots: usize,
    pub idle_timeout: Duration,
    pub registration_timeout: Duration,
    pub retry_interval: Duration,
}

/// Gets exactly one [`Answer`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    List,
    Start(String),
    Release(String),
}

/// Has workers only for [`Order::List`].
pub type Answer = Result<Vec<Worker>, String>;

pub struct Fleet {
    rules: Rules,
    random: fastrand::Rng,
    units: BTreeMap<String, Unit>,
    order: Option<Order>,
    /// When the last listing was answered, and whether it failed.
    listed: Option<(Instant, Result<(), String>)>,
    setback: Option<Setback>,
    /// How many more TaskManagers are needed than have joined or are on their way.
    lacking: usize,
    news: Vec<String>,
}

/// A TaskManager of the provider's.
struct Unit {
    stage: Stage,
    slots: usize,
    idle_since: Option<Instant>,
}

enum Stage {
    /// `is_new` is whether this JobManager has asked for it, and not yet seen it.
    Awaited {
        until: Instant,
        is_new: bool,
        held: Option<String>,
    },
    Joined,
    /// With when to release it.
    Leaving(Instant),
}

/// The failures to start one since the last success.
struct Setback {
    cause: String,
    doublings: u32,
    retry_at: Instant,
}

impl Fleet {
    pub fn new(rules: Rules) -> Self {
        let (random, units) = (fastrand::Rng::with_seed(rules.seed), BTreeMap::new());
        Self { rules, random, units, order: None, listed: None, setback: None, lacking: 0, news: Vec::new() }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let is_quiet = self.lacking == 0 && self.units.values().all(|unit| matches!(unit.stage, Stage::Joined));
        let (listed, _) = self.listed.as_ref().filter(|_| self.order.is_none())?;
        Some(*listed + if is_quiet { QUIET_LISTING } else { BUSY_LISTING })
    }

    /// Whether it is to be lent no more slots.
    pub fn is_leaving(&self, name: &str) -> bool {
        self.units.get(name).is_some_and(|unit| matches!(unit.stage, Stage::Leaving(_)))
    }

    /// The slots that it could add to those of the TaskManagers that are in service.
    pub fn headroom(&self, census: &Census) -> usize {
        let serving = self.units.keys().filter_map(|name| census.by_name.get(name)).filter(|it| !it.is_draining);
        let room = self.rules.max_slots.saturating_sub(serving.map(|it| it.slots).sum());
        room - room % self.rules.slots
    }

    /// Lines for the log.
    pub fn take_news(&mut self) -> Vec<String> {
        std::mem::take(&mut self.news)
    }

    /// What to tell a job that waits for slots, given whether the provider may supply enough.
    pub fn outlook(&self, is_within_limit: bool) -> Option<String> {
        let awaited = Vec::from_iter(self.units.values().filter_map(|unit| match &unit.stage {
            Stage::Awaited { held, .. } => Some(held.as_deref()),
            Stage::Joined | Stage::Leaving(_) => None,
        }));
        let starting = match awaited.len() + self.lacking {
            0 => None,
            1 => Some("1 TaskManager is being started".to_owned()),
            count => Some(format!("{count} TaskManagers are being started")),
        };
        match (&self.listed, awaited.iter().flatten().next(), &self.setback) {
            _ if !is_within_limit => {
                Some(format!("slotmanager.number-of-slots.max allows the provider only {}", self.rules.max_slots))
            }
            (Some((_, Err(cause))), ..) => Some(format!("the provider does not answer: {cause}")),
            (_, Some(reason), _) => starting.map(|it| format!("{it}, and one is held up: {reason}")),
            (.., Some(Setback { cause, .. })) => starting.map(|it| format!("{it}, and the last try failed: {cause}")),
            _ => starting,
        }
    }

    pub fn on_answer(&mut self, answer: Answer, now: Instant) {
        match (self.order.take(), answer) {
            (None, _) | (Some(Order::Start(_)), Ok(_)) => {}
            (Some(Order::List), Ok(workers)) => {
                self.listed = Some((now, Ok(())));
                self.take_in(workers, now);
            }
            (Some(Order::List), Err(cause)) => {
                let was_well = self.listed.as_ref().is_none_or(|(_, listing)| listing.is_ok());
                self.news.extend(was_well.then(|| format!("the provider of TaskManagers does not answer: {cause}")));
                self.listed = Some((now, Err(cause)));
            }
            // It may have been started all the same, so it is released.
            (Some(Order::Start(name)), Err(cause)) => self.give_up(&name, &cause, now),
            (Some(Order::Release(name)), Ok(_)) => _ = self.units.remove(&name),
            (Some(Order::Release(name)), Err(cause)) => {
                self.news.push(format!("cannot release TaskManager {name}: {cause}"));
                self.enter(&name, Stage::Leaving(now + self.rules.retry_interval));
            }
        }
    }

    /// Brings it up to date with the TaskManagers that are registered and the slots that are wanted.
    pub fn review(&mut self, census: &Census, demand: &Demand, now: Instant) -> Option<Order> {
        self.follow_links(census, now);
        self.match_demand(census, demand, now);
        if self.order.is_some() {
            return None;
        }
        self.order = self.next_order(now);
        self.order.clone()
    }

    fn take_in(&mut self, workers: Vec<Worker>, now: Instant) {
        let mut missing: Vec<_> = self.units.keys().cloned().collect();
        let listed: BTreeMap<_, _> = workers.into_iter().map(|Worker { name, state }| (name, state)).collect();
        missing.retain(|name| !listed.contains_key(name));
        for name in missing {
            self.give_up(&name, "it has disappeared", now);
            self.units.remove(&name);
        }
        let until = now + ADOPTION_TIME.min(self.rules.registration_timeout);
        for (name, state) in listed {
            let adopted = Stage::Awaited { until, is_new: false, held: None };
            let slots = self.rules.slots;
            let unit = self.units.entry(name.clone()).or_insert(Unit { stage: adopted, slots, idle_since: None });
            match (state, &mut unit.stage) {
                (WorkerState::Ended(how), _) => self.give_up(&name, &how, now),
                (WorkerState::Held(reason), Stage::Awaited { held, .. }) => *held = Some(reason),
                (WorkerState::Alive, Stage::Awaited { held, .. }) => *held = None,
                _ => {}
            }
        }
    }

    fn follow_links(&mut self, census: &Census, now: Instant) {
        let mut overdue = Vec::new();
        for (name, unit) in &mut self.units {
            match (&unit.stage, census.by_name.get(name)) {
                (&Stage::Awaited { is_new, .. }, Some(presence)) => {
                    *unit = Unit { stage: Stage::Joined, slots: presence.slots, idle_since: None };
                    self.setback.take_if(|setback| is_new && setback.retry_at <= now);
                }
                (Stage::Awaited { until, held, .. }, None) if *until <= now => {
                    overdue.push((name.clone(), held.clone()))
                }
                (Stage::Joined, None) => {
                    unit.stage = Stage::Awaited { until: now + REJOIN_TIME, is_new: false, held: None };
                }
                _ => {}
            }
        }
        for (name, held) in overdue {
            let reason = held.map_or_else(String::new, |reason| format!(": {reason}"));
            self.give_up(&name, &format!("it did not join in time{reason}"), now);
        }
    }

    /// Keeps as many of the idle and awaited ones as are needed. The others are released once their time is up.
    fn match_demand(&mut self, census: &Census, demand: &Demand, now: Instant) {
        let (mut in_use, mut spare, mut idle) = (0, census.spare, Vec::new());
        for (name, unit) in &mut self.units {
            match (&unit.stage, census.by_name.get(name)) {
                (Stage::Awaited { held, .. }, _) => idle.push((1 + u8::from(held.is_some()), name, unit)),
                (Stage::Joined, Some(presence)) if presence.is_draining && presence.is_idle => {
                    unit.stage = Stage::Leaving(now);
                }
                (Stage::Joined, Some(presence)) if presence.is_draining => {}
                (Stage::Joined, Some(presence)) if presence.is_idle => {
                    spare = spare.saturating_sub(unit.slots);
                    idle.push((0, name, unit));
                }
                (Stage::Joined, _) => (in_use, unit.idle_since) = (in_use + unit.slots, None),
                (Stage::Leaving(_), _) => {}
            }
        }
        let mut wanted = demand.slots.saturating_sub(spare).max(self.rules.min_slots.saturating_sub(in_use));
        idle.sort_by_key(|(rank, ..)| *rank);
        for (_, name, unit) in idle {
            if wanted > 0 {
                (wanted, unit.idle_since) = (wanted.saturating_sub(unit.slots), None);
            } else if *unit.idle_since.get_or_insert(now) + self.rules.idle_timeout <= now {
                self.news.push(format!("releasing TaskManager {name}, which is not needed"));
                unit.stage = Stage::Leaving(now);
            }
        }
        self.lacking = wanted.div_ceil(self.rules.slots);
        let is_content = self.lacking == 0 && !self.awaits_a_new_one();
        self.setback.take_if(|setback| is_content && setback.retry_at <= now);
    }

    fn next_order(&mut self, now: Instant) -> Option<Order> {
        if self.deadline().is_none_or(|deadline| deadline <= now) {
            return Some(Order::List);
        }
        if self.may_start(now) {
            let (name, slots) = (format!("{}-{:08x}", self.rules.prefix, self.random.u32(..)), self.rules.slots);
            let stage = Stage::Awaited { until: now + self.rules.registration_timeout, is_new: true, held: None };
            self.units.insert(name.clone(), Unit { stage, slots, idle_since: None });
            self.lacking -= 1;
            self.news.push(format!("asking the provider for TaskManager {name}"));
            return Some(Order::Start(name));
        }
        let due = self.units.iter().filter_map(|(name, unit)| match unit.stage {
            Stage::Leaving(at) if at <= now => Some((at, name)),
            _ => None,
        });
        due.min().map(|(_, name)| Order::Release(name.clone()))
    }

    /// After a failure, one is tried at a time.
    fn may_start(&self, now: Instant) -> bool {
        self.lacking > 0
            && matches!(self.listed, Some((_, Ok(()))))
            && self.units.values().map(|unit| unit.slots).sum::<usize>() + self.rules.slots <= self.rules.max_slots
            && self.setback.as_ref().is_none_or(|setback| setback.retry_at <= now && !self.awaits_a_new_one())
    }

    fn awaits_a_new_one(&self) -> bool {
        self.units.values().any(|unit| matches!(unit.stage, Stage::Awaited { is_new: true, .. }))
    }

    fn give_up(&mut self, name: &str, cause: &str, now: Instant) {
        match self.units.get(name).map(|unit| &unit.stage) {
            None | Some(Stage::Leaving(_)) => return,
            Some(Stage::Awaited { is_new: true, .. }) => {
                let (doublings, retry_at) = match &self.setback {
                    // Those that were started together count as one failure.
                    Some(last) if now < last.retry_at => (last.doublings, last.retry_at),
                    last => {
                        let doublings = last.as_ref().map_or(0, |last| MOST_DOUBLINGS.min(last.doublings + 1));
                        (doublings, now + self.rules.retry_interval * 2_u32.pow(doublings))
                    }
                };
                self.setback = Some(Setback { cause: cause.into(), doublings, retry_at });
            }
            Some(_) => {}
        }
        self.news.push(format!("giving up on TaskManager {name}: {cause}"));
        self.enter(name, Stage::Leaving(now));
    }

    fn enter(&mut self, name: &str, stage: Stage) {
        if let Some(unit) = self.units.get_mut(name) {
            unit.stage = stage;
        }
    }
}

//! How a job keeps its state, and gets over failures.

use std::time::Duration;

use crate::Config;

/// Unless a strategy is chosen. A failure that comes back each time must end an embedded run, and be seen.
const EMBEDDED_RESTARTS: u32 = 3;

#[derive(Clone, Copy)]
pub(crate) enum Strategy {
    None,
    FixedDelay,
    ExponentialDelay,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RestartStrategy {
    None,
    FixedDelay { attempts: u32, delay: Duration },
    ExponentialDelay(Backoff),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Backoff {
    pub initial: Duration,
    /// At least `initial`.
    pub max: Duration,
    /// At least 1.
    pub multiplier: f64,
    /// The share of a delay that is added or taken away at random, from 0 to 1.
    pub jitter: f64,
    /// An attempt that lasts this long makes the next failure count as the first.
    pub reset_after: Duration,
    /// The most restarts between resets.
    pub attempts: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CheckpointTiming {
    /// From the start of one to the start of the next. Only for a job that has a checkpoint folder.
    pub interval: Option<Duration>,
    /// From the end of one to the start of the next periodic one.
    pub min_pause: Duration,
    pub timeout: Duration,
}

impl Config {
    pub fn restarts(&self, is_embedded: bool) -> RestartStrategy {
        match self.strategy {
            None if self.checkpoint_dir.is_some() => {
                let attempts = self.backoff.attempts.or(is_embedded.then_some(EMBEDDED_RESTARTS));
                RestartStrategy::ExponentialDelay(Backoff { attempts, ..self.backoff })
            }
            None | Some(Strategy::None) => RestartStrategy::None,
            Some(Strategy::FixedDelay) => {
                RestartStrategy::FixedDelay { attempts: self.fixed_attempts, delay: self.fixed_delay }
            }
            Some(Strategy::ExponentialDelay) => RestartStrategy::ExponentialDelay(self.backoff),
        }
    }
}

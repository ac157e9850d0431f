//! Whether and when a failed job is tried again.

use std::time::{Duration, Instant};

use tidemill_config::RestartStrategy;

pub struct Restarts {
    strategy: RestartStrategy,
    failures: u32,
    last_restart: Option<Instant>,
    random: fastrand::Rng,
}

impl Restarts {
    pub fn new(strategy: RestartStrategy, seed: u64) -> Self {
        Self { strategy, failures: 0, last_restart: None, random: fastrand::Rng::with_seed(seed) }
    }

    /// Counts a failure. Returns how long to wait before the next attempt, if there is to be one.
    pub fn delay(&mut self, now: Instant) -> Option<Duration> {
        self.failures = self.failures.saturating_add(1);
        match self.strategy {
            RestartStrategy::None => None,
            RestartStrategy::FixedDelay { attempts, delay } => (self.failures <= attempts).then_some(delay),
            RestartStrategy::ExponentialDelay(backoff) => {
                if self.last_restart.is_some_and(|time| now >= time + backoff.reset_after) {
                    self.failures = 1;
                }
                let (initial, max) = (backoff.initial.as_secs_f64(), backoff.max.as_secs_f64());
                let grown = (initial * backoff.multiplier.powf(f64::from(self.failures - 1))).min(max);
                let jittered = grown * (1.0 + backoff.jitter * (self.random.f64() * 2.0 - 1.0));
                let delay = Duration::from_secs_f64(jittered.min(max).max(initial));
                self.last_restart = Some(now + delay);
                backoff.attempts.is_none_or(|attempts| self.failures <= attempts).then_some(delay)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tidemill_config::Backoff;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const DOUBLING: Backoff = Backoff {
        initial: SECOND,
        max: Duration::from_secs(5),
        multiplier: 2.0,
        jitter: 0.0,
        reset_after: Duration::from_secs(60),
        attempts: None,
    };

    /// The delays in milliseconds after attempts that each lasted so many seconds.
    fn delays(strategy: RestartStrategy, seed: u64, lives: &[u32]) -> Vec<u128> {
        let (mut restarts, mut now) = (Restarts::new(strategy, seed), Instant::now());
        let fail = |&life: &u32| {
            let delay = restarts.delay(now + SECOND * life)?;
            now += SECOND * life + delay;
            Some(delay.as_millis())
        };
        lives.iter().map_while(fail).collect()
    }

    #[test]
    fn a_fixed_delay_is_given_only_so_often() {
        assert!(delays(RestartStrategy::None, 0, &[0]).is_empty());
        assert_eq!(delays(RestartStrategy::FixedDelay { attempts: 2, delay: SECOND }, 0, &[0, 9999, 0]), [1000; 2]);
    }

    #[test]
    fn an_exponential_delay_grows_to_its_limit_and_is_reset_by_a_long_life() {
        let exponential = |attempts| RestartStrategy::ExponentialDelay(Backoff { attempts, ..DOUBLING });
        assert_eq!(delays(exponential(None), 0, &[0, 0, 0, 59, 60, 0]), [1000, 2000, 4000, 5000, 1000, 2000]);
        assert_eq!(delays(exponential(Some(2)), 0, &[0, 0, 60, 0, 0, 0]), [1000, 2000, 1000, 2000]);
        assert_eq!(delays(exponential(None), 0, &[0; 5000])[4999], 5000);
    }

    #[test]
    fn jitter_goes_both_ways_within_the_limits() {
        let strategy = RestartStrategy::ExponentialDelay(Backoff { jitter: 0.25, ..DOUBLING });
        let runs: Vec<_> = (0..200).map(|seed| delays(strategy, seed, &[0; 4])).collect();
        assert!(runs.iter().all(|it| it[0] >= 1000 && (1500..=2500).contains(&it[1]) && it[3] <= 5000));
        assert!(runs.iter().any(|it| it[1] < 1600) && runs.iter().any(|it| it[1] > 2400));
    }
}

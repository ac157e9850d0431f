//! The right to act as the leader, which runs out unless it is renewed.

use std::time::Instant;

use tokio::sync::watch;

/// Once it has ended it never begins again. Clones share it.
#[derive(Clone)]
pub struct Leadership {
    epoch: u64,
    until: watch::Sender<Option<Instant>>,
}

impl Leadership {
    pub fn new(epoch: u64, until: Instant) -> Self {
        Self { epoch, until: watch::Sender::new(Some(until)) }
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Looks at the clock, so a process that was frozen knows before any of its timers has fired.
    pub fn is_held(&self) -> bool {
        self.until.borrow().is_some_and(|until| Instant::now() < until)
    }

    pub fn end(&self) {
        self.until.send_replace(None);
    }

    pub async fn ended(&self) {
        let mut changes = self.until.subscribe();
        loop {
            let until = *changes.borrow_and_update();
            let Some(until) = until.filter(|&until| Instant::now() < until) else { return };
            _ = tokio::time::timeout_at(until.into(), changes.changed()).await;
        }
    }

    pub(crate) fn extend(&self, to: Instant) {
        self.until.send_modify(|until| *until = until.filter(|&until| Instant::now() < until).map(|_| to));
    }
}

//! Waits for the lease, takes it, renews it and gives it back.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::{Claim, Entry, Leader, Leadership, Register};

const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Candidate {
    register: Arc<dyn Register>,
    identity: String,
    address: String,
    lease: Duration,
    leader: watch::Sender<Option<Leader>>,
}

/// A leadership, and the work of renewing it.
pub struct Term {
    pub leadership: Leadership,
    candidate: Candidate,
    renewing: JoinHandle<()>,
}

/// A version of the register, which is `None` while it is empty, and when it was first seen.
type Seen = Option<(Option<String>, Instant)>;

impl Candidate {
    pub fn new(register: Arc<dyn Register>, address: String, lease: Duration) -> Self {
        let identity = format!("{address}/{:016x}", RandomState::new().hash_one(std::process::id()));
        Self { register, identity, address, lease, leader: watch::Sender::new(None) }
    }

    /// Who else leads, as far as is known while this one stands by.
    pub fn leader(&self) -> watch::Receiver<Option<Leader>> {
        self.leader.subscribe()
    }

    /// Returns once it leads. `last_epoch` gives the highest that has left a trace elsewhere, or 0, so that epochs
    /// rise even if the register has been emptied or set back.
    pub async fn campaign(self, last_epoch: impl AsyncFn() -> Result<u64>) -> Term {
        let (mut seen, mut complaint) = (None, String::new());
        loop {
            match self.try_to_lead(&mut seen, &last_epoch).await {
                Ok(Some((leadership, version))) => {
                    self.leader.send_replace(None);
                    let renewing = tokio::spawn(self.clone().keep(leadership.clone(), version));
                    return Term { leadership, candidate: self, renewing };
                }
                Ok(None) => complaint.clear(),
                Err(error) => complain(&mut complaint, "cannot stand for leader", &error),
            }
            sleep(self.pause()).await;
        }
    }

    async fn try_to_lead(
        &self,
        seen: &mut Seen,
        last_epoch: &impl AsyncFn() -> Result<u64>,
    ) -> Result<Option<(Leadership, String)>> {
        let (version, claim) = self.read().await?.map(|entry| (entry.version, entry.claim)).unzip();
        seen.take_if(|(known, _)| *known != version);
        let unchanged_for = seen.get_or_insert_with(|| (version.clone(), Instant::now())).1.elapsed();
        let epoch = match claim {
            // The reply to an earlier try was lost.
            Some(claim) if self.owns(&claim) => claim.epoch,
            Some(claim) if claim.holder.is_some() && unchanged_for < claim.lease() => {
                self.follow(claim.leader());
                return Ok(None);
            }
            Some(claim) => {
                self.follow(None);
                claim.epoch.max(last_epoch().await?).saturating_add(1)
            }
            None => match last_epoch().await? {
                // A leader whose claim was deleted may still be at work.
                1.. if unchanged_for < self.lease => return Ok(None),
                last => last.saturating_add(1),
            },
        };
        let written = self.write(version.as_deref(), epoch).await?;
        Ok(written.map(|(version, until)| (Leadership::new(epoch, until), version)))
    }

    fn follow(&self, leader: Option<Leader>) {
        if *self.leader.borrow() != leader {
            if let Some(Leader { address, epoch }) = &leader {
                tracing::info!("standing by: {address} leads in epoch {epoch}");
            }
            self.leader.send_replace(leader);
        }
    }

    async fn keep(self, leadership: Leadership, version: String) {
        let (mut known, mut complaint) = (Some(version), String::new());
        loop {
            sleep(self.pause()).await;
            if !leadership.is_held() {
                return;
            }
            match self.renew(&leadership, known.take()).await {
                Ok(version) => (known, complaint) = (version, String::new()),
                Err(error) => complain(&mut complaint, "cannot renew the lease", &error),
            }
        }
    }

    /// Without a `known` version it first reads what came of the last write. Returns the new version.
    async fn renew(&self, leadership: &Leadership, known: Option<String>) -> Result<Option<String>> {
        let version = match known {
            Some(version) => Some(version),
            None => match self.read().await? {
                Some(entry) if !self.owns(&entry.claim) => {
                    tracing::warn!("another JobManager has taken {}", self.register.name());
                    leadership.end();
                    return Ok(None);
                }
                entry => entry.map(|entry| entry.version),
            },
        };
        let Some((version, until)) = self.write(version.as_deref(), leadership.epoch()).await? else { return Ok(None) };
        leadership.extend(until);
        Ok(Some(version))
    }

    /// Returns the new version, and how long it may act on that.
    async fn write(&self, expected: Option<&str>, epoch: u64) -> Result<Option<(String, Instant)>> {
        let (holder, address) = (Some(self.identity.clone()), self.address.clone());
        let claim = Claim { holder, address, epoch, lease_millis: self.lease.as_millis() as u64 };
        // Counted from before any standby can have seen it, and short of a lease, for clocks that differ in speed.
        let until = Instant::now() + self.lease * 5 / 6;
        Ok(self.in_time(self.register.swap(expected, &claim)).await?.map(|version| (version, until)))
    }

    async fn release(&self) -> Result<()> {
        // A renewal that was on its way may land between the read and the swap.
        while let Some(Entry { version, claim }) = self.read().await?.filter(|entry| self.owns(&entry.claim)) {
            if self.in_time(self.register.swap(Some(&version), &Claim { holder: None, ..claim })).await?.is_some() {
                break;
            }
        }
        Ok(())
    }

    async fn read(&self) -> Result<Option<Entry>> {
        self.in_time(self.register.read()).await
    }

    /// Leaves time for another try within the lease.
    async fn in_time<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.lease / 3;
        let answer = timeout(limit, request).await.unwrap_or_else(|_| Err(anyhow!("no answer within {limit:.1?}")));
        answer.with_context(|| self.register.name())
    }

    fn owns(&self, claim: &Claim) -> bool {
        claim.holder.as_ref() == Some(&self.identity)
    }

    fn pause(&self) -> Duration {
        LONGEST_PAUSE.min(self.lease / 12)
    }
}

impl Term {
    /// Lets a standby take over at once.
    pub async fn resign(self) {
        self.leadership.end();
        self.renewing.abort();
        if let Err(error) = self.candidate.release().await {
            tracing::warn!("cannot give up the lease, so a standby will wait until it has run out: {error:#}");
        }
    }
}

/// Once for as long as the cause stays the same.
fn complain(last: &mut String, what: &str, error: &anyhow::Error) {
    let cause = format!("{error:#}");
    if cause != *last {
        tracing::warn!("{what}: {cause}");
        *last = cause;
    }
}

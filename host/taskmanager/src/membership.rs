//! Finds the JobManager, and finds it again whenever it is lost.

use std::net::Ipv6Addr;
use std::time::Duration;

use tidemill_protocol::rpc::{DialError, Fetch, Joined};
use tidemill_protocol::security::Security;
use tidemill_protocol::{LinkToTaskManager, ToTaskManager, in_memory};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::search::{Lookup, Place, Search};
use crate::{Ending, TaskManager};

const PAUSE: Duration = Duration::from_millis(500);
/// A leader that misses so many heartbeats may have been replaced.
const SUSPICIOUS_SILENCE: u32 = 5;

impl TaskManager {
    /// Serves the cluster until it has drained or is dismissed. Fails if a JobManager refuses it for good, or none is
    /// found in time.
    pub async fn join(&self, security: &Security, election: Option<Lookup>) -> Result<(), DialError> {
        let config = &self.options.config;
        let addresses = config.job_manager_addresses().iter().map(|it| Place::Address(with_port(it, config.rpc_port)));
        let search = Search { places: addresses.chain(election.map(Place::Election)).collect(), security };
        let (mut successor, mut highest) = (None, 0);
        loop {
            let found = match successor.take() {
                Some(successor) => Some(Ok(successor)),
                None => self.draining.run_until_cancelled(self.find(&search, highest)).await,
            };
            let Some(Joined { address, epoch, mut link, packages }) = found.transpose()? else { return Ok(()) };
            tracing::info!("joined the JobManager at {address}");
            highest = highest.max(epoch);
            let ending = if epoch == 0 {
                self.serve(link, packages).await
            } else {
                let (to_session, incoming) = unbounded_channel();
                let from_leader = std::mem::replace(&mut link.incoming, incoming);
                let relay = self.relay(from_leader, to_session, &search, epoch);
                let ending;
                (ending, successor) = tokio::join!(self.serve(link, packages), relay);
                ending
            };
            match ending {
                Ending::Lost(_) if successor.is_some() => {
                    tracing::warn!("lost the JobManager, and cancelled its tasks: another leads now");
                }
                Ending::Lost(reason) => tracing::warn!("lost the JobManager, and cancelled its tasks: {reason}"),
                Ending::Drained | Ending::Dismissed => return Ok(()),
            }
        }
    }

    async fn find(&self, search: &Search<'_>, highest: u64) -> Result<Joined, DialError> {
        let patience = self.options.config.orphan_timeout.unwrap_or(Duration::MAX);
        let found = tokio::time::timeout(patience, search.find(&|epoch| check_epoch(epoch, highest))).await;
        found
            .map_err(|_| DialError::Unreachable("found no JobManager within taskmanager.registration.timeout".into()))?
    }

    /// Passes on a leader's messages, and looks for a later leader whenever they pause. Finding one breaks the link,
    /// long before `heartbeat.timeout` would.
    async fn relay(
        &self,
        mut from: UnboundedReceiver<ToTaskManager>,
        to: UnboundedSender<ToTaskManager>,
        search: &Search<'_>,
        epoch: u64,
    ) -> Option<Joined> {
        let is_later = |other: u64| (other > epoch).then_some(()).ok_or_else(|| "no other leads yet".to_owned());
        loop {
            let successor = async {
                tokio::time::sleep(self.options.config.heartbeats.interval.saturating_mul(SUSPICIOUS_SILENCE)).await;
                search.find(&is_later).await
            };
            tokio::select! {
                message = from.recv() => to.send(message?).ok()?,
                Ok(successor) = successor => return Some(successor),
                () = to.closed() => return None,
            }
        }
    }

    /// As [`Self::join`], for a JobManager in this process.
    pub async fn join_beside(&self, connect: impl Fn(LinkToTaskManager), packages: Fetch) {
        while !self.draining.is_cancelled() {
            let (ours, theirs) = in_memory();
            connect(theirs);
            let Ending::Lost(reason) = self.serve(ours, packages.clone()).await else { return };
            tracing::warn!("lost the JobManager, and cancelled its tasks: {reason}");
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// A JobManager without high availability has epoch 0, and nobody to be confused with.
fn check_epoch(epoch: u64, highest: u64) -> Result<(), String> {
    if (1..highest).contains(&epoch) {
        return Err(format!(
            "it leads in epoch {epoch}, and this TaskManager has served epoch {highest}. If the cluster was set up anew, \
             start the TaskManager again"
        ));
    }
    Ok(())
}

/// `HOST:PORT`, with the port that the address has if it has one.
pub fn with_port(address: &str, port: u16) -> String {
    match address.rsplit_once(':') {
        _ if address.parse::<Ipv6Addr>().is_ok() => format!("[{address}]:{port}"),
        Some((_, own)) if !own.ends_with(']') => address.to_owned(),
        _ => format!("{address}:{port}"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_address_without_a_port_gets_the_configured_one() {
        let addresses = ["host", "host:1", "::1", "[::1]", "[::1]:1"].map(|it| super::with_port(it, 9));
        assert_eq!(addresses, ["host:9", "host:1", "[::1]:9", "[::1]:9", "[::1]:1"]);
    }
}

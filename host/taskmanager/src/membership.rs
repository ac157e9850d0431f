//! Finds the JobManager, and finds it again whenever it is lost.

use std::net::Ipv6Addr;
use std::time::Duration;

use tidemill_protocol::rpc::{self, DialError, Fetch};
use tidemill_protocol::security::Security;
use tidemill_protocol::{LinkToJobManager, LinkToTaskManager, in_memory};

use crate::{Ending, TaskManager};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A JobManager that is frozen takes the connection and says nothing, and the next address deserves a turn.
const ANSWER_TIME: Duration = Duration::from_secs(3);

impl TaskManager {
    /// Serves the cluster until it has drained or is dismissed. Fails only if a JobManager refuses it for good.
    pub async fn join(&self, security: &Security) -> Result<(), DialError> {
        loop {
            let Some(found) = self.draining.run_until_cancelled(self.find(security)).await else { return Ok(()) };
            let (link, packages) = found?;
            match self.serve(link, packages).await {
                Ending::Lost(reason) => tracing::warn!("lost the JobManager, and cancelled its tasks: {reason}"),
                Ending::Drained | Ending::Dismissed => return Ok(()),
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
            tokio::time::sleep(LONGEST_PAUSE).await;
        }
    }

    async fn find(&self, security: &Security) -> Result<(LinkToJobManager, Fetch), DialError> {
        let config = &self.options.config;
        let addresses: Vec<_> = config.rpc_addresses.iter().map(|it| with_port(it, config.rpc_port)).collect();
        let (mut pause, mut complaints) = (FIRST_PAUSE, vec![String::new(); addresses.len()]);
        loop {
            for (address, complaint) in addresses.iter().zip(&mut complaints) {
                let cause = match tokio::time::timeout(ANSWER_TIME, rpc::dial(address, security)).await {
                    Ok(Err(DialError::Unreachable(cause))) => cause,
                    Ok(answer) => return answer.inspect(|_| tracing::info!("joined the JobManager at {address}")),
                    Err(_) => "it does not answer".into(),
                };
                if cause != *complaint {
                    tracing::warn!("waiting for a JobManager at {address} (jobmanager.rpc.address): {cause}");
                    *complaint = cause;
                }
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 3 / 2);
        }
    }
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

//! Slots and the lifetimes of their tasks.

mod census;
mod launch;
mod membership;
mod outbox;
mod packages;
mod reports;
mod search;
mod session;
mod slots;
#[cfg(test)]
mod tests;

use std::num::NonZero;
use std::sync::Arc;

use tidemill_config::Config;
use tidemill_network::Network;
use tidemill_protocol::security::Security;
use tidemill_protocol::{Member, Peer};
use tidemill_sandbox::{Console, Sandbox};
use tidemill_storage::Storage;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use census::{Census, JobUse};
pub use membership::with_port;
pub use search::Lookup;
pub use session::Ending;

/// A slot's budget, unless the memory of all of them is given.
const DEFAULT_SLOT_MEMORY: usize = 512 << 20;

pub struct Options {
    pub config: Config,
    /// At least 1.
    pub slots: usize,
    pub sandbox: Sandbox,
    pub storage: Storage,
    /// Takes what jobs print. Without one, that goes to their logs on the JobManager.
    pub console: Option<Console>,
}

pub struct TaskManager {
    options: Options,
    member: Arc<Member>,
    network: Option<Network>,
    draining: CancellationToken,
    census: Census,
}

impl TaskManager {
    /// `address` is where the other TaskManagers reach this one, and is empty if there can be none.
    pub fn new(options: Options, address: String) -> Self {
        let (config, id) = (&options.config, format!("{:032x}", fastrand::u128(..)));
        let place = if address.is_empty() { "embedded" } else { &address };
        let member = Member {
            name: config.resource_id.clone().unwrap_or_else(|| format!("{place}-{id:.6}")),
            cores: cores() as u32,
            slot_memory: slot_memory(config, options.slots),
            reserved_for: config.reserved_for.clone(),
            peer: Peer { id, address },
        };
        Self {
            options,
            member: Arc::new(member),
            network: None,
            draining: CancellationToken::new(),
            census: Census::default(),
        }
    }

    /// Exchanges records with other TaskManagers, whose calls to its address come to `listener`.
    pub fn with_network(self, listener: TcpListener, security: Security) -> Self {
        let network = Network::start(self.member.peer.id.clone(), listener, security, self.options.config.heartbeats);
        Self { network: Some(network), ..self }
    }

    pub fn census(&self) -> Census {
        self.census.clone()
    }

    /// Asks its jobs to move elsewhere. It ends when they have, or after `taskmanager.drain-timeout`.
    pub fn drain(&self) {
        self.draining.cancel();
    }
}

pub fn slot_memory(config: &Config, slots: usize) -> usize {
    config.managed_memory.map_or(DEFAULT_SLOT_MEMORY, |bytes| bytes / slots)
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

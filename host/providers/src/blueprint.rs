//! What each TaskManager that a provider starts is like.

use anyhow::{Result, anyhow, ensure};
use tidemill_config::{Config, SECRETS, Settings, variable};

const SLOT_MEMORY: usize = 512 << 20;
/// For the process itself, its compiled code and the compiler, which no slot's budget counts.
const OVERHEAD: usize = 512 << 20;

/// The command is `tidemill taskmanager`, and all settings go in its environment.
#[derive(Clone)]
pub struct Blueprint {
    pub slots: u32,
    /// Of the whole process, in bytes.
    pub memory: usize,
    /// By key, and without secrets. A provider adds where the TaskManager listens and finds the JobManager.
    pub settings: Settings,
    /// By key. They never go on a command line, or where others than the cluster's owner can read them.
    pub secrets: Settings,
}

impl Blueprint {
    pub fn new(config: &Config, rpc_port: u16) -> Result<Self> {
        let slots = config.slots.unwrap_or(1);
        let (managed, memory) = match (config.managed_memory, config.provider.task_manager_memory) {
            (Some(managed), Some(memory)) => (managed, memory),
            (None, Some(memory)) => (memory.saturating_sub(OVERHEAD) / 11 * 10, memory),
            (managed, None) => {
                let managed = managed.unwrap_or(slots as usize * SLOT_MEMORY);
                (managed, managed.saturating_add(managed / 10 + OVERHEAD))
            }
        };
        ensure!(
            0 < managed && managed < memory,
            "taskmanager.memory.process.size must be more than taskmanager.memory.managed.size, or without that more \
             than 512 MiB. Raise it, or leave it out"
        );
        let (least, most) = (config.provider.min_slots, config.provider.most_slots());
        ensure!(
            least.max(1).next_multiple_of(slots) <= most,
            "slotmanager.number-of-slots.max is {most}, which leaves no room for whole TaskManagers of {slots} slots and \
             a slotmanager.number-of-slots.min of {least}. Raise it"
        );
        let (secrets, mut settings): (Settings, Settings) =
            config.inherited().into_iter().partition(|(key, _)| SECRETS.contains(&key.as_str()));
        settings.extend([
            ("taskmanager.numberOfTaskSlots".into(), slots.to_string()),
            ("taskmanager.memory.managed.size".into(), managed.to_string()),
            ("jobmanager.rpc.port".into(), rpc_port.to_string()),
        ]);
        Ok(Self { slots, memory, settings, secrets })
    }

    /// For TaskManagers that need only `jobmanager.rpc.address` to find the leader.
    pub fn without_election(mut self) -> Self {
        for settings in [&mut self.settings, &mut self.secrets] {
            settings.retain(|key, _| !key.starts_with("high-availability.") && !key.starts_with("kubernetes."));
        }
        self
    }

    /// The variables that give the TaskManager of this name its settings.
    pub fn environment(&self, name: &str) -> impl Iterator<Item = (String, String)> {
        let own = (variable("taskmanager.resource-id"), name.to_owned());
        self.settings.iter().map(|(key, value)| (variable(key), value.clone())).chain([own])
    }

    pub fn secret_environment(&self) -> impl Iterator<Item = (String, String)> {
        self.secrets.iter().map(|(key, value)| (variable(key), value.clone()))
    }
}

/// A value for `security.internal.secret`.
pub fn random_secret() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("the system gives no random numbers: {error}"))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

//! A TaskManager with its port.

use anyhow::{Result, ensure};
use tidemill_taskmanager::{Options, TaskManager};

use super::{Process, listen, monitoring};

/// Unless taskmanager.disk.size is given.
const DEFAULT_SLOT_DISK: usize = 32 << 30;

pub async fn start(process: &Process) -> Result<TaskManager> {
    let Process { config, sandbox, storage, security } = process;
    let metrics = monitoring::task_manager_port(config).await?;
    let listener = listen(&config.data_bind_host, config.data_port, "taskmanager.data.port").await?;
    let bound = listener.local_addr()?;
    ensure!(
        config.data_host.is_some() || !bound.ip().is_unspecified(),
        "the TaskManager listens on all addresses, so set taskmanager.host to the one by which the others reach it"
    );
    let address =
        config.data_host.as_ref().map_or(bound.to_string(), |host| tidemill_taskmanager::with_port(host, bound.port()));
    let slots = config.slots.map_or_else(tidemill_taskmanager::cores, |slots| slots as usize);
    tidemill_sandbox::check_address_space(slots, tidemill_taskmanager::slot_memory(config, slots))?;
    let mut config = config.clone();
    config.disk.get_or_insert(slots * DEFAULT_SLOT_DISK);
    tracing::info!("offering {slots} slots, and taking records at {address}");
    let (sandbox, storage) = (sandbox.clone(), storage.clone());
    let options = Options { config, slots, sandbox, storage, console: None };
    let manager = TaskManager::new(options, address).with_network(listener, security.clone());
    metrics.map(|port| monitoring::serve_task_manager(port, &process.config, slots, manager.census())).transpose()?;
    Ok(manager)
}

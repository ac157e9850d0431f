//! TaskManagers as child processes.
//!
//! Each holds one end of a pipe, and drains when the other closes. So none outlives its JobManager, however that ends.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{env, future};

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::BoxFuture;
use tidemill_config::{Config, Scope, variable};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use crate::{Blueprint, Provider, Worker, WorkerState};

/// Tells a TaskManager that its standard input is that pipe.
const TETHERED: &str = "TIDEMILL_TETHERED";
/// One that is released has no tasks, or is frozen.
const EXIT_TIME: Duration = Duration::from_secs(2);

pub struct Processes {
    program: PathBuf,
    blueprint: Blueprint,
    /// Those that may have set the JobManager's own keys.
    withheld: Vec<String>,
    children: Mutex<BTreeMap<String, Child>>,
}

impl Processes {
    pub fn new(config: &Config, blueprint: Blueprint, mut rpc: SocketAddr) -> Result<Self> {
        if rpc.ip().is_unspecified() {
            rpc.set_ip(if rpc.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        let mut blueprint = blueprint.without_election();
        blueprint.settings.insert("jobmanager.rpc.address".into(), rpc.to_string());
        blueprint.settings.extend(config.data_host.clone().map(|host| ("taskmanager.host".into(), host)));
        // They share this machine's ports.
        blueprint.settings.remove("taskmanager.data.port");
        let program = env::current_exe().context("cannot find the tidemill command")?;
        let withheld = config.settings(Scope::Process).keys().map(|key| variable(key)).collect();
        Ok(Self { program, blueprint, withheld, children: Mutex::default() })
    }
}

impl Provider for Processes {
    fn start<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        async move {
            let mut command = Command::new(&self.program);
            self.withheld.iter().for_each(|variable| _ = command.env_remove(variable));
            command.envs(self.blueprint.environment(name)).envs(self.blueprint.secret_environment());
            // In a group of its own, so that Ctrl-C reaches only the JobManager.
            command.arg("taskmanager").env(TETHERED, "1").stdin(Stdio::piped()).process_group(0);
            let child = command.spawn().with_context(|| format!("cannot run {}", self.program.display()))?;
            tracing::info!("TaskManager {name} is process {}", child.id().unwrap_or_default());
            self.children.lock().await.insert(name.into(), child);
            Ok(())
        }
        .boxed()
    }

    fn list(&self) -> BoxFuture<'_, Result<Vec<Worker>>> {
        async move {
            let mut workers = Vec::new();
            for (name, child) in self.children.lock().await.iter_mut() {
                workers.push(Worker { name: name.clone(), state: child.try_wait()?.map_or(WorkerState::Alive, ended) });
            }
            Ok(workers)
        }
        .boxed()
    }

    fn release<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        async move {
            let Some(mut child) = self.children.lock().await.remove(name) else { return Ok(()) };
            drop(child.stdin.take());
            if tokio::time::timeout(EXIT_TIME, child.wait()).await.is_err() {
                child.start_kill()?;
            }
            Ok(())
        }
        .boxed()
    }

    fn finish(&self, _: bool) -> BoxFuture<'_, Result<()>> {
        future::ready(Ok(())).boxed()
    }
}

fn ended(status: ExitStatus) -> WorkerState {
    WorkerState::Ended(match (status.code(), status.signal()) {
        (Some(code), _) => format!("it exited with {code}, and the JobManager's standard error has its log"),
        (None, signal) => format!("it was ended by signal {}", signal.unwrap_or_default()),
    })
}

/// Returns when the JobManager that started this process has released it, or has ended. In any other, it never does.
pub async fn released() {
    if env::var_os(TETHERED).is_none() {
        return future::pending().await;
    }
    _ = tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await;
}

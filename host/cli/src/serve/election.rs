//! A process's part in high availability.

use std::convert::Infallible;
use std::ffi::CString;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;
use std::{env, io, process, ptr};

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use tidemill_config::{Config, Election};
use tidemill_election::{Candidate, Etcd, KubernetesLease, Leadership, Register};
use tidemill_taskmanager::{Lookup, with_port};

use crate::FAILED;

async fn register(config: &Config) -> Result<Option<Arc<dyn Register>>> {
    Ok(match config.availability.election {
        None => None,
        Some(Election::Etcd) => Some(Arc::new(Etcd::new(&config.availability.etcd, config.cluster_id())?)),
        Some(Election::Kubernetes) => {
            let client = tidemill_providers::kubernetes::client(&config.kubernetes).await?;
            Some(Arc::new(KubernetesLease::new(client, config.cluster_id())))
        }
    })
}

/// For the JobManager that listens for TaskManagers at `rpc`.
pub async fn candidate(config: &Config, rpc: SocketAddr) -> Result<Option<Candidate>> {
    let Some(register) = register(config).await? else { return Ok(None) };
    let host = &config.availability.host;
    ensure!(
        host.is_some() || !rpc.ip().is_unspecified(),
        "the JobManager listens on all addresses, so set jobmanager.host to the one by which the others reach it"
    );
    let address = host.as_ref().map_or(rpc.to_string(), |host| with_port(host, rpc.port()));
    Ok(Some(Candidate::new(register, address, config.availability.lease())))
}

/// For a TaskManager. One that has been given addresses can do without.
pub async fn lookup(config: &Config) -> Result<Option<Lookup>> {
    let register = match register(config).await {
        Ok(Some(register)) => register,
        Err(error) if !config.job_manager_addresses().is_empty() => {
            tracing::warn!("only jobmanager.rpc.address is asked for the leader: {error:#}");
            return Ok(None);
        }
        other => return other.map(|_| None),
    };
    Ok(Some(Arc::new(move || leader(register.clone()).map(|it| it.map_err(|error| format!("{error:#}"))).boxed())))
}

async fn leader(register: Arc<dyn Register>) -> Result<String> {
    let entry = register.read().await.with_context(|| register.name())?;
    Ok(entry.and_then(|entry| entry.claim.leader()).context("none leads yet")?.address)
}

/// Starts the program again in this process once the leadership has ended.
///
/// Nothing else ends every thread, request, link and lock of the old leader at once. Exiting would too, but then an
/// outage of etcd would end each JobManager that came to lead in it.
pub async fn stand_by_after(leadership: Leadership) {
    leadership.ended().await;
    tracing::warn!("lost the leadership of epoch {}, and starts again as a standby", leadership.epoch());
    let Err(error) = execute_anew();
    tracing::error!("cannot start again: {error}");
    process::exit(FAILED.into());
}

/// `Command::exec` first makes SIGPIPE fatal, while other threads may still be writing to links that have broken.
#[expect(unsafe_code)]
fn execute_anew() -> io::Result<Infallible> {
    let words = std::iter::once(env::current_exe()?.into_os_string()).chain(env::args_os().skip(1));
    let words = words.map(|word| CString::new(word.into_vec())).collect::<Result<Vec<_>, _>>()?;
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect();
    // SAFETY: the strings outlive the call, and the list ends in null.
    unsafe { libc::execv(pointers[0], pointers.as_ptr()) };
    Err(io::Error::last_os_error())
}

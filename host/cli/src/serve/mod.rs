//! The commands that start a cluster's processes. Each runs in the foreground until it is told to stop.

mod application;
mod election;
mod job_manager;
mod monitoring;
mod task_manager;

use std::io;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tidemill_config::{Config, Listener};
use tidemill_jobmanager::Mode;
use tidemill_protocol::security::Security;
use tidemill_sandbox::Sandbox;
use tidemill_storage::Storage;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

pub use application::application;
use job_manager::Serving;

use crate::signals::Signals;

const JOB_MANAGER: &[Listener] = &[Listener::Rest, Listener::Rpc];

/// What a process's JobManager and TaskManager share.
struct Process {
    config: Config,
    sandbox: Sandbox,
    storage: Storage,
    security: Security,
}

pub fn job_manager(config: Config) -> Result<ExitCode> {
    run(config, JOB_MANAGER, async |process, mut signals| {
        let Some(serving) = start_unless_told_to_stop(process, Mode::Session, &mut signals).await? else {
            return Ok(ExitCode::SUCCESS);
        };
        signals.next().await;
        serving.stop().await;
        Ok(ExitCode::SUCCESS)
    })
}

async fn start_unless_told_to_stop(process: &Process, mode: Mode, signals: &mut Signals) -> Result<Option<Serving>> {
    tokio::select! {
        serving = Serving::start(process, mode) => serving.map(Some),
        _ = signals.next() => Ok(None),
    }
}

pub fn task_manager(config: Config) -> Result<ExitCode> {
    run(config, &[Listener::Data], work)
}

async fn work(process: &Process, mut signals: Signals) -> Result<ExitCode> {
    let manager = task_manager::start(process).await?;
    let mut serving = std::pin::pin!(manager.join(&process.security, election::lookup(&process.config).await?));
    tokio::select! {
        served = &mut serving => return Ok(served.map(|()| ExitCode::SUCCESS)?),
        _ = signals.next() => {}
        () = tidemill_providers::released() => {}
    }
    tracing::info!("draining: its jobs take a checkpoint and leave. Another signal ends it at once");
    manager.drain();
    tokio::select! {
        served = serving => Ok(served.map(|()| ExitCode::SUCCESS)?),
        code = signals.next() => Ok(code.into()),
    }
}

/// The TaskManager serves whichever JobManager leads.
async fn work_and_stand_by(process: &Process, signals: Signals) -> Result<ExitCode> {
    let mut working = std::pin::pin!(work(process, signals));
    let serving = tokio::select! {
        serving = Serving::start(process, Mode::Session) => serving?,
        code = &mut working => return code,
    };
    let code = working.await;
    serving.stop().await;
    code
}

pub fn cluster(config: Config) -> Result<ExitCode> {
    run(config, &[Listener::Rest, Listener::Rpc, Listener::Data], async |process, mut signals| {
        if process.config.availability.election.is_some() {
            return work_and_stand_by(process, signals).await;
        }
        let worker = task_manager::start(process).await?;
        let serving = Serving::start(process, Mode::Session).await?;
        let manager = serving.manager.clone();
        let stop = async {
            signals.next().await;
            worker.drain();
            signals.next().await
        };
        let code = tokio::select! {
            () = worker.join_beside(|link| manager.connect(link), manager.fetch()) => ExitCode::SUCCESS,
            code = stop => code.into(),
        };
        serving.stop().await;
        Ok(code)
    })
}

fn run(
    config: Config,
    listeners: &[Listener],
    serve: impl AsyncFnOnce(&Process, Signals) -> Result<ExitCode>,
) -> Result<ExitCode> {
    monitoring::start_log(&config);
    for &listener in listeners {
        config.check_listener(listener)?.inspect(|warning| tracing::warn!("{warning}"));
    }
    let (runtime, security) = (runtime()?, config.internal_security()?);
    let (sandbox, storage) = (crate::job::sandbox(&config, runtime.handle())?, config.storage(runtime.handle()));
    let process = Process { config, sandbox, storage, security };
    let code = runtime.block_on(async { serve(&process, Signals::new()?).await });
    // Shutting it down would wait for storage that hangs.
    std::mem::forget(runtime);
    code
}

/// Tasks have threads of their own. These carry messages, records between processes and requests to storage.
fn runtime() -> io::Result<Runtime> {
    let threads = tidemill_taskmanager::cores().clamp(2, 8);
    Builder::new_multi_thread().worker_threads(threads).thread_name("control").enable_all().build()
}

async fn listen(host: &str, port: u16, key: &str) -> Result<TcpListener> {
    let bound = TcpListener::bind((host, port)).await;
    bound.with_context(|| format!("cannot listen on port {port} of {host}. Free that port, or change {key}"))
}

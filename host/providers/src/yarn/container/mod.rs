//! A container's first process. It runs a JobManager or a TaskManager, and speaks for it as YARN's application master.

mod child;

use std::future::pending;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tidemill_config::Config;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::cluster::Cluster;
use super::launch::{Container, Owner, Role};
use super::master::{Master, Verdict};
use super::rest::{self, Rest};
use child::Child;

const OWNER_POLL: Duration = Duration::from_secs(5);
const CLEARING_TIME: Duration = Duration::from_secs(30);

/// If it fails, YARN has not been told that the application is over, and may make another attempt.
pub async fn supervise() -> Result<()> {
    let container = Container::current()?;
    let config = Config::new(container.launch.settings.clone())?;
    let Container { launch, token, host, .. } = &container;
    let cluster = Cluster::new(&config, launch.user.clone(), launch.cluster.clone())?;
    let mut master = Master::new(rest::schedulers(&config.yarn)?, token.clone(), host.clone());
    let (is_job_manager, scheme) = (!matches!(launch.role, Role::TaskManager(_)), config.security.rest.scheme());
    let (found_port, mut port) = watch::channel(None);
    let mut terminate = signal(SignalKind::terminate())?;

    let living = async {
        let verdict = run(&container, &config, &cluster.rest, found_port.clone()).await?;
        if is_job_manager {
            let cleared = timeout(CLEARING_TIME, cluster.clear()).await.unwrap_or_else(|late| Err(late.into()));
            _ = cleared.inspect_err(|error| eprintln!("warning: {error:#}. Run `tidemill yarn stop {}`", cluster.id));
        }
        anyhow::Ok(verdict)
    };
    let speaking = async {
        // The port that a JobManager registers is how a client learns that it is up, and where.
        if is_job_manager && let Some(port) = port.wait_for(Option::is_some).await.ok().and_then(|it| *it) {
            master.serves_at(scheme, port);
        }
        master.keep_alive().await
    };
    // It outlives the choice, so that the child does.
    let mut living = std::pin::pin!(living);
    let verdict = tokio::select! {
        biased;
        // YARN signals the child too, and soon kills both. That is not the end of the cluster, so nothing is cleared.
        _ = terminate.recv() => {
            sleep(config.drain_timeout).await;
            bail!("YARN has ended this container");
        }
        verdict = &mut living => verdict?,
        error = speaking => return Err(error),
    };
    master.finish(&verdict).await
}

/// Fails if another attempt is due.
async fn run(container: &Container, config: &Config, rest: &Rest, port: watch::Sender<Option<u16>>) -> Result<Verdict> {
    let Container { launch, attempt, .. } = container;
    // YARN does not count an attempt that it has preempted, and makes another whatever the limit.
    if *attempt > 1 && !launch.can_be_repeated() {
        return Ok(Verdict::failure("the JobManager was lost, and without high availability another cannot resume"));
    }
    let mut child = match Child::start(container, port.clone()) {
        Ok(child) => child,
        Err(error) => return Ok(Verdict::failure(format!("cannot start the process: {error:#}"))),
    };
    let orphaned = async {
        let Role::TaskManager(Some(owner)) = &launch.role else { return pending().await };
        // While YARN cannot say, the work goes on.
        while !has_ended(rest, owner).await.unwrap_or(false) {
            sleep(OWNER_POLL).await;
        }
    };
    let (status, words) = tokio::select! {
        ended = child.ended() => ended?,
        () = orphaned => return Ok(Verdict { has_succeeded: true, words: "its JobManager has ended".into() }),
    };
    if status.success() {
        return Ok(Verdict { has_succeeded: true, words: String::new() });
    }
    let has_served = *attempt > 1 || port.borrow().is_some();
    let is_retried = launch.attempts(config.yarn.attempts) > 1 && deserves_retry(&launch.role, status, has_served);
    ensure!(!is_retried, "the JobManager ended with {status}");
    Ok(Verdict::failure(format!("the process ended with {status}. {words}")))
}

/// The status 1 is a process's own word that it cannot go on: a setting is wrong, or an application's job has failed.
fn deserves_retry(role: &Role, status: ExitStatus, has_served: bool) -> bool {
    match role {
        Role::Session => status.code() != Some(1) || has_served,
        Role::Application(_) => status.code() != Some(1),
        Role::TaskManager(_) => false,
    }
}

async fn has_ended(rest: &Rest, owner: &Owner) -> Result<bool> {
    let is_live = rest.report(&owner.id).await?.is_some_and(|it| it.is_live());
    Ok(match owner.attempt {
        Some(attempt) if is_live => rest.latest_attempt(&owner.id).await? > attempt,
        _ => !is_live,
    })
}

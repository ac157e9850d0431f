//! Holds the jobs that run to what their tenants have now.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tidemill_grants::is_within;
use tidemill_protocol::JobId;
use tidemill_tenants::{LiveTenants, Tenants};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::needs::Need;
use super::{Entry, needs};
use crate::planning::Launch;
use crate::{Error, JobHandle, JobManager, Rescale, access, blocking};

const ROUND: Duration = Duration::from_secs(1);
/// How long a job may put off giving up a grant, by being slow to take a checkpoint.
const RESTART_TIME: Duration = Duration::from_secs(60);

enum Verdict {
    /// It may go on if it can be started again, with the grants of now.
    Restart(String),
    End(String),
}

/// Returns when the JobManager has stopped.
pub async fn watch(manager: JobManager) {
    tokio::select! {
        () = manager.stopped() => {}
        _ = async { tokio::join!(keep_books(&manager), watch_grants(&manager), watch_storage(&manager)) } => {}
    }
}

async fn keep_books(manager: &JobManager) {
    loop {
        sleep(ROUND).await;
        let manager = manager.clone();
        _ = tokio::task::spawn_blocking(move || manager.tenancy().ledger.update(|| manager.jobs(), false)).await;
    }
}

async fn watch_grants(manager: &JobManager) {
    // A job is judged again only when its launch or the file is another.
    let mut cleared: HashMap<JobId, (Arc<Launch>, Arc<Tenants>)> = HashMap::new();
    let mut enforcing: HashMap<JobId, JoinHandle<()>> = HashMap::new();
    while manager.refresh_tenants().is_some() {
        enforcing.retain(|_, task| !task.is_finished());
        if let Some(tenants) = manager.tenancy().file.as_ref().and_then(LiveTenants::settled) {
            let before = std::mem::take(&mut cleared);
            for job in manager.jobs().into_iter().filter(|job| !job.report().has_ended()) {
                let (id, launch) = (job.id(), job.launch());
                let is_same =
                    before.get(&id).is_some_and(|it| Arc::ptr_eq(&it.0, &launch) && Arc::ptr_eq(&it.1, &tenants));
                match (!is_same).then(|| judge(manager, &launch, &tenants)).flatten() {
                    None => _ = cleared.insert(id, (launch, tenants.clone())),
                    Some(verdict) => {
                        enforcing.entry(id).or_insert_with(|| tokio::spawn(enforce(manager.clone(), job, verdict)));
                    }
                }
            }
        }
        sleep(ROUND).await;
    }
}

fn judge(manager: &JobManager, launch: &Launch, tenants: &Tenants) -> Option<Verdict> {
    let name = launch.record.tenant.as_ref()?;
    let Some(tenant) = tenants.tenants.get(name) else {
        return Some(Verdict::End(format!("its tenant {name} has been removed")));
    };
    let (held, mut now) = (&launch.spec.grants, tenant.grants());
    now.paths.get_or_insert_default().extend(access::state_folders(manager, Some(name), &launch.record.defaults));
    if let Err(denied) = access::check(launch, &now) {
        return Some(Verdict::End(format!("a grant that it uses has been withdrawn. {denied}")));
    }
    for (_, need) in needs(launch) {
        if let Need::Connection(name) = need
            && held.connections.get(name) != now.connections.get(name)
        {
            return Some(Verdict::Restart(format!("the connection '{name}' has changed")));
        }
    }
    // A snapshot may name files that the plan does not.
    let lost = held.paths.iter().flatten().find(|path| !now.paths.iter().flatten().any(|it| is_within(path, it)));
    lost.filter(|_| launch.config.restore_from.is_some())
        .map(|path| Verdict::Restart(format!("{path} has been withdrawn")))
}

async fn enforce(manager: JobManager, job: JobHandle, verdict: Verdict) {
    let cause = match verdict {
        Verdict::End(cause) => cause,
        Verdict::Restart(why) => {
            manager.tenancy().audit.write(&Entry::of_job("job-restarted", &job, &why));
            let restarting = job.clone();
            let restart = tokio::spawn(async move { restarting.rescale(Rescale::Vertices(<_>::default())).await });
            let held = job.launch().spec.grants.clone();
            let problem = match timeout(RESTART_TIME, restart).await {
                Ok(Ok(Ok(()))) => return,
                // It has the new grants, and what befalls it now is for its restart strategy.
                _ if job.launch().spec.grants != held => return,
                Ok(Ok(Err(error))) => error.to_string(),
                _ => format!("it took longer than {RESTART_TIME:?}"),
            };
            format!("{why}, and it could not be restarted: {problem}")
        }
    };
    end(&manager, &job, cause).await;
    job.ended().await;
}

async fn end(manager: &JobManager, job: &JobHandle, cause: String) {
    if !job.report().has_ended() && job.evict(&cause).await {
        manager.tenancy().audit.write(&Entry::of_job("job-ended", job, &cause));
    }
}

async fn watch_storage(manager: &JobManager) {
    // A tenant gets one interval's grace, since files that are being merged take room twice.
    let mut were_over = BTreeSet::new();
    while let Some(all) = manager.tenancy().tenants() {
        let before = std::mem::take(&mut were_over);
        for (name, _) in all.tenants.iter().filter(|(_, tenant)| tenant.quotas.checkpoint_storage.is_some()) {
            let (measurer, tenant) = (manager.clone(), name.clone());
            let check = move || {
                let mut writers = measurer.unended_jobs_of(Some(&tenant));
                let is_metered =
                    |(_, need): &(_, Need<'_>)| matches!(need, Need::Output(at) if measurer.is_metered(at, &tenant));
                writers.retain(|job| needs(&job.launch()).iter().any(is_metered));
                let checked = if writers.is_empty() { Ok(()) } else { measurer.check_checkpoint_storage(&tenant) };
                Ok((writers, checked))
            };
            match blocking(check).await {
                Ok((_, Ok(()))) => {}
                Ok((writers, Err(Error::OverQuota(cause)))) => {
                    were_over.insert(name.clone());
                    for job in writers.iter().filter(|_| before.contains(name)) {
                        end(manager, job, cause.clone()).await;
                    }
                }
                Ok((_, Err(error))) | Err(error) => tracing::warn!("cannot measure the checkpoints of {name}: {error}"),
            }
        }
        sleep(manager.config().security.storage_check_interval).await;
    }
}

//! Decides what a job may reach.

use std::sync::Arc;

use tidemill_config::{Config, Settings};
use tidemill_grants::{Denied, Grants, check_grantable};

use crate::data::Record;
use crate::planning::Launch;
use crate::tenancy::needs;
use crate::{Error, JobManager, Mode};

const STATE_DIRS: [&str; 2] = ["execution.checkpointing.dir", "execution.checkpointing.savepoint-dir"];

/// The job's configuration and its grants. Asked each time that the job is started, and of jobs that have ended too.
pub fn settle(manager: &JobManager, record: &Record) -> Result<(Config, Arc<Grants>), Error> {
    let settings = record.defaults.clone().into_iter().chain(record.settings.clone());
    let mut config = manager.config().for_job(&settings.collect()).map_err(Error::Config)?;
    let grants = grants(manager, record.tenant.as_deref(), &record.defaults);
    if grants.paths.is_some() {
        for dir in [&mut config.checkpoint_dir, &mut config.savepoint_dir].into_iter().flatten() {
            if cluster_dirs(manager, &record.defaults).any(|it| it.trim_end_matches('/') == dir.trim_end_matches('/')) {
                *dir = share(&resolved(manager, dir), record.tenant.as_deref());
            }
        }
    }
    Ok((config, Arc::new(grants)))
}

/// What a tenant is granted now, which is nothing once it has been removed. `defaults` are those of one of its jobs.
pub fn grants(manager: &JobManager, tenant: Option<&str>, defaults: &Settings) -> Grants {
    let sandbox = &manager.config().security;
    let (paths, http_hosts) = (sandbox.paths.clone(), sandbox.http_hosts.clone());
    let mut grants = match (tenant.zip(manager.tenancy().tenants()), manager.mode()) {
        (Some((name, all)), _) => match all.tenants.get(name) {
            Some(tenant) => tenant.grants(),
            None => return tidemill_tenants::Tenant::default().grants(),
        },
        (None, Mode::Embedded) => return Grants::all(),
        (None, Mode::Application) if paths.is_none() => return Grants { http_hosts, ..Grants::all() },
        (None, _) => {
            Grants { paths: paths.or(Some(Vec::new())), http_hosts: http_hosts.or(Some(Vec::new())), ..Grants::all() }
        }
    };
    grants.paths.get_or_insert_default().extend(state_folders(manager, tenant, defaults));
    grants
}

/// The tenant's shares of the cluster's folders for checkpoints and savepoints, as spelled and as resolved.
pub fn state_folders(manager: &JobManager, tenant: Option<&str>, defaults: &Settings) -> Vec<String> {
    let spellings = cluster_dirs(manager, defaults).flat_map(|dir| [resolved(manager, dir), dir.clone()]);
    let mut folders: Vec<_> =
        spellings.filter(|dir| check_grantable(dir).is_ok()).map(|dir| share(&dir, tenant)).collect();
    folders.sort();
    folders.dedup();
    folders
}

/// Those of now, and those of when a job was submitted.
fn cluster_dirs<'a>(manager: &'a JobManager, defaults: &'a Settings) -> impl Iterator<Item = &'a String> {
    let now = manager.config().checkpoint_dir.iter().chain(&manager.config().savepoint_dir);
    now.chain(STATE_DIRS.iter().filter_map(|&key| defaults.get(key)))
}

/// The admin's own folder may be relative, or lie behind links.
fn resolved(manager: &JobManager, dir: &str) -> String {
    manager.storage().folder(dir).map_or_else(|_| dir.into(), |folder| folder.location())
}

fn share(dir: &str, tenant: Option<&str>) -> String {
    tenant.map_or_else(|| dir.into(), |tenant| format!("{}/{tenant}", dir.trim_end_matches('/')))
}

/// Names all that the job asks for beyond `grants`. Each use is checked again, so this is only for an early answer.
pub fn check(launch: &Launch, grants: &Grants) -> Result<(), Denied> {
    let missing =
        needs(launch).into_iter().filter_map(|(asker, need)| Some(format!("{asker}: {}", need.check(grants).err()?)));
    let missing: Vec<_> = missing.collect();
    missing.is_empty().then_some(()).ok_or_else(|| Denied(missing.join("\n")))
}

/// For a job that is about to be submitted. Blocks.
pub fn admit(manager: &JobManager, launch: &Launch) -> Result<(), Error> {
    check(launch, &launch.spec.grants)?;
    let Some(tenant) = &launch.record.tenant else { return Ok(()) };
    manager.check_waiting_jobs(tenant)?;
    launch.config.checkpoint_dir.iter().try_for_each(|dir| manager.check_room_in(dir, tenant))
}

/// By what the job's tenant is granted now, and not by what the job was started with. Blocks.
pub fn check_savepoint_dir(manager: &JobManager, record: &Record, dir: &str) -> Result<(), Error> {
    grants(manager, record.tenant.as_deref(), &record.defaults).check_location(dir)?;
    record.tenant.iter().try_for_each(|tenant| manager.check_room_in(dir, tenant))
}

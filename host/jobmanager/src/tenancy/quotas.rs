//! The quotas on storage. Those on slots and jobs are the queue's. Everything here blocks.

use std::collections::{BTreeMap, BTreeSet};

use tidemill_config::Settings;
use tidemill_grants::is_within;
use tidemill_tenants::Quotas;

use crate::{Error, JobHandle, JobManager, JobStatus, Upload, access};

/// Each holds its plan and its list of input in the JobManager's memory.
const MOST_WAITING_JOBS: usize = 1000;

impl JobManager {
    pub(crate) fn quotas_of(&self, tenant: &str) -> Quotas {
        let all = self.tenancy().tenants();
        all.and_then(|all| Some(all.tenants.get(tenant)?.quotas.clone())).unwrap_or_default()
    }

    pub(crate) fn unended_jobs_of(&self, tenant: Option<&str>) -> Vec<JobHandle> {
        self.jobs().into_iter().filter(|job| job.tenant().as_deref() == tenant && !job.report().has_ended()).collect()
    }

    pub(crate) fn check_waiting_jobs(&self, tenant: &str) -> Result<(), Error> {
        let jobs = self.unended_jobs_of(Some(tenant));
        if jobs.iter().filter(|job| job.report().status == JobStatus::WaitingForSlots).count() < MOST_WAITING_JOBS {
            return Ok(());
        }
        Err(Error::OverQuota(format!(
            "{tenant} has {MOST_WAITING_JOBS} jobs waiting, which is the most. Cancel some first"
        )))
    }

    /// Of its uploads, and of the packages that only its jobs still hold.
    pub(crate) fn package_bytes(&self, tenant: Option<&str>) -> u64 {
        let uploads: Vec<_> = self.packages().list().into_iter().filter(|it| it.tenant.as_deref() == tenant).collect();
        let mut held: BTreeSet<_> =
            self.unended_jobs_of(tenant).iter().map(|job| job.launch().record.package.clone()).collect();
        uploads.iter().for_each(|upload| _ = held.remove(&upload.package));
        uploads.iter().map(|upload| upload.bytes).chain(held.iter().filter_map(|it| self.packages().size(it))).sum()
    }

    /// Stores a package, if the tenant has room for it.
    pub(crate) fn upload(&self, name: &str, component: Vec<u8>, tenant: Option<String>) -> Result<Upload, Error> {
        let Some((owner, quota)) = tenant.as_deref().and_then(|it| Some((it, self.quotas_of(it).package_storage?)))
        else {
            return self.packages().upload(name, component, tenant);
        };
        let (bytes, mut all_arriving) = (component.len() as u64, self.tenancy().arriving.lock());
        let arriving = all_arriving.entry(owner.into()).or_default();
        let used = self.package_bytes(Some(owner)) + *arriving;
        if used + bytes > quota.bytes {
            return Err(Error::OverQuota(format!(
                "the package has {bytes} bytes, and {owner} has used {used} of its package-storage quota of {quota}. \
                 Delete a package, or ask the cluster's admin for more"
            )));
        }
        *arriving += bytes;
        drop(all_arriving);
        let uploaded = self.packages().upload(name, component, tenant.clone());
        self.tenancy().arriving.lock().entry(owner.into()).and_modify(|arriving| *arriving -= bytes);
        uploaded
    }

    /// Of all in its shares of the cluster's folders for checkpoints and savepoints.
    pub(crate) fn checkpoint_bytes(&self, tenant: Option<&str>) -> Result<u64, Error> {
        let mut folders = BTreeMap::new();
        for location in access::state_folders(self, tenant, &Settings::new()) {
            let folder = self.storage().folder(&location)?;
            folders.insert(folder.location(), folder);
        }
        let is_outermost =
            |location: &String| !folders.keys().any(|other| other != location && is_within(location, other));
        let outermost = folders.iter().filter(|(location, _)| is_outermost(location));
        Ok(outermost.map(|(_, folder)| folder.total_size()).sum::<Result<_, _>>()?)
    }

    /// Whether what is written there counts against the tenant's checkpoint-storage quota.
    pub(super) fn is_metered(&self, location: &str, tenant: &str) -> bool {
        access::state_folders(self, Some(tenant), &Settings::new()).iter().any(|folder| is_within(location, folder))
    }

    pub(super) fn check_checkpoint_storage(&self, tenant: &str) -> Result<(), Error> {
        let Some(quota) = self.quotas_of(tenant).checkpoint_storage else { return Ok(()) };
        let used = self.checkpoint_bytes(Some(tenant))?;
        if used <= quota.bytes {
            return Ok(());
        }
        Err(Error::OverQuota(format!(
            "{tenant} has {used} bytes of checkpoints and savepoints, which is over its checkpoint-storage quota of \
             {quota}. Delete some with `tidemill savepoint -d`, or ask the cluster's admin for more"
        )))
    }

    pub(crate) fn check_room_in(&self, dir: &str, tenant: &str) -> Result<(), Error> {
        if self.is_metered(dir, tenant) { self.check_checkpoint_storage(tenant) } else { Ok(()) }
    }
}

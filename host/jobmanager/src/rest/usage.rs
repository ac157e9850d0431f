//! What tenants have used, and what counts against their quotas.

use std::collections::BTreeSet;

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, Caller, Routes};
use crate::machine::TaskManagerReport;
use crate::tenancy::Totals;
use crate::{JobHandle, JobManager};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(usage))
}

#[derive(Serialize, ToSchema)]
struct Usage {
    tenants: Vec<TenantUsage>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct TenantUsage {
    /// Null for the jobs that belong to none.
    tenant: Option<String>,
    cpu_seconds: f64,
    memory_bytes: u64,
    peak_memory_bytes: u64,
    memory_byte_seconds: f64,
    bytes_read: u64,
    bytes_exchanged: u64,
    bytes_written: u64,
    /// Those that have not ended.
    jobs: usize,
    slots: usize,
    package_bytes: u64,
    /// Null if its storage cannot be reached.
    checkpoint_bytes: Option<u64>,
    quotas: TenantQuotas,
}

/// Null is no limit.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct TenantQuotas {
    jobs: Option<u32>,
    slots: Option<u32>,
    package_bytes: Option<u64>,
    checkpoint_bytes: Option<u64>,
}

/// What the caller's tenant has used or, for an admin, what each has
#[utoipa::path(get, path = "/usage", tag = "cluster", responses((status = OK, body = Usage)))]
async fn usage(caller: Caller) -> Answer<Usage> {
    let (managers, asker) = (caller.task_managers().await?, caller.clone());
    let measure = move |manager: &JobManager| {
        let all = manager.tenancy().ledger.update(|| manager.jobs(), false);
        let mut names: BTreeSet<_> = all.iter().map(|totals| totals.tenant.clone()).chain([asker.tenant()]).collect();
        names.extend(manager.tenancy().tenants().iter().flat_map(|it| it.tenants.keys().cloned().map(Some)));
        let of = |tenant: Option<String>| {
            let totals = all.iter().find(|totals| totals.tenant == tenant).cloned();
            describe(manager, totals.unwrap_or(Totals { tenant, ..Totals::default() }), &managers)
        };
        Ok(Usage { tenants: names.into_iter().filter(|name| asker.sees(name)).map(of).collect() })
    };
    caller.blocking(measure).await.map(Json)
}

/// Blocks.
fn describe(manager: &JobManager, totals: Totals, managers: &[TaskManagerReport]) -> TenantUsage {
    let tenant = totals.tenant.as_deref();
    let jobs = manager.unended_jobs_of(tenant);
    let ids: BTreeSet<_> = jobs.iter().map(JobHandle::id).collect();
    let quotas = tenant.map(|name| manager.quotas_of(name)).unwrap_or_default();
    TenantUsage {
        cpu_seconds: totals.cpu_micros as f64 / 1e6,
        memory_bytes: jobs.iter().map(|job| job.report().metrics.memory_bytes).sum(),
        peak_memory_bytes: totals.peak_memory_bytes,
        memory_byte_seconds: totals.memory_byte_seconds.round(),
        bytes_read: totals.bytes_read,
        bytes_exchanged: totals.bytes_exchanged,
        bytes_written: totals.bytes_written,
        jobs: jobs.len(),
        slots: managers.iter().flat_map(|it| it.slots.iter().flatten()).filter(|job| ids.contains(job)).count(),
        package_bytes: manager.package_bytes(tenant),
        checkpoint_bytes: manager.checkpoint_bytes(tenant).ok(),
        quotas: TenantQuotas {
            jobs: quotas.jobs,
            slots: quotas.slots,
            package_bytes: quotas.package_storage.map(|size| size.bytes),
            checkpoint_bytes: quotas.checkpoint_storage.map(|size| size.bytes),
        },
        tenant: totals.tenant,
    }
}

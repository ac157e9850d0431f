//! Tenants on a running JobManager: their quotas, what they use, and the record of what they do.

mod audit;
mod needs;
mod quotas;
mod usage;
mod warden;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tidemill_config::Listener;
use tidemill_protocol::security::Security;
use tidemill_tenants::{LiveTenants, Tenants};

pub use self::audit::{Audit, Entry};
pub use self::needs::needs;
pub use self::usage::{Ledger, Totals};
pub use self::warden::watch;
use crate::data::DataDir;
use crate::machine::Quota;
use crate::{Error, JobManager, Mode, Options};

const AUDIT_LOG: &str = "audit.jsonl";

pub struct Tenancy {
    file: Option<LiveTenants>,
    /// The contents that the queue and the audit log were last told of.
    applied: Mutex<Option<Arc<Tenants>>>,
    /// By tenant, the bytes of the uploads that are being compiled.
    arriving: Mutex<BTreeMap<String, u64>>,
    pub audit: Audit,
    pub ledger: Ledger,
    pub rest_security: Security,
}

impl Tenancy {
    /// Blocks.
    pub fn open(options: &Options, data: Option<&DataDir>) -> Result<Self, Error> {
        let security = &options.config.security;
        let file = security.tenants_file.as_deref().map(LiveTenants::open).transpose().map_err(Error::Config)?;
        let folder = data.map(|data| &data.folder).filter(|folder| folder.is_local());
        let audit_log = security.audit_log.clone().or_else(|| Some(folder?.location_of(AUDIT_LOG).into()));
        if file.is_some() && audit_log.is_none() && options.mode != Mode::Embedded {
            tracing::warn!("without security.audit-log or jobmanager.data-dir, there is no audit log");
        }
        let (config, mut rest_security) = (&options.config, Security::default());
        if options.mode != Mode::Embedded || config.rest_port.is_some() {
            rest_security =
                config.check_listener(Listener::Rest).and_then(|_| config.rest_security()).map_err(Error::Config)?;
        }
        let (audit, ledger) = (Audit::open(audit_log)?, Ledger::open(data)?);
        Ok(Self { file, applied: Mutex::default(), arriving: Mutex::default(), audit, ledger, rest_security })
    }

    /// `None` on a cluster without tenants.
    pub fn tenants(&self) -> Option<Arc<Tenants>> {
        self.file.as_ref().map(LiveTenants::current)
    }
}

impl JobManager {
    /// The tenants as they are now, with their quotas in force for whatever is submitted next.
    pub(crate) fn refresh_tenants(&self) -> Option<Arc<Tenants>> {
        let mut applied = self.tenancy().applied.lock();
        let now = self.tenancy().tenants()?;
        let before = applied.replace(now.clone());
        if before.as_ref().is_none_or(|before| !Arc::ptr_eq(before, &now)) {
            let count = |limit: Option<u32>| limit.map(|it| it as usize);
            let quota = |it: &tidemill_tenants::Quotas| Quota { slots: count(it.slots), jobs: count(it.jobs) };
            self.set_quotas(now.tenants.iter().map(|(name, tenant)| (name.clone(), quota(&tenant.quotas))).collect());
            before.iter().for_each(|before| self.tenancy().audit.note_changes(before, &now));
        }
        Some(now)
    }
}

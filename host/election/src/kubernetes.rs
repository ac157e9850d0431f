//! One Lease of Kubernetes. It needs the verbs `get`, `create` and `update`.

use anyhow::{Result, anyhow};
use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};

use crate::{Claim, Entry, Register};

const ADDRESS: &str = "tidemill/address";
const CONFLICT: u16 = 409;

pub struct KubernetesLease {
    leases: Api<Lease>,
    name: String,
    cluster_id: String,
}

impl KubernetesLease {
    /// In the client's default namespace.
    pub fn new(client: Client, cluster_id: &str) -> Self {
        let name = format!("{cluster_id}-leader");
        Self { leases: Api::default_namespaced(client), name, cluster_id: cluster_id.into() }
    }

    fn lease(&self, version: Option<&str>, claim: &Claim) -> Result<Lease> {
        let labels = [("app.kubernetes.io/name", "tidemill"), ("app.kubernetes.io/instance", &self.cluster_id)];
        let metadata = ObjectMeta {
            name: Some(self.name.clone()),
            resource_version: version.map(Into::into),
            labels: Some(labels.map(|(name, value)| (name.to_owned(), value.to_owned())).into()),
            annotations: Some([(ADDRESS.to_owned(), claim.address.clone())].into()),
            ..ObjectMeta::default()
        };
        let spec = LeaseSpec {
            holder_identity: claim.holder.clone(),
            lease_duration_seconds: Some(claim.lease_millis.div_ceil(1000).try_into()?),
            lease_transitions: Some(claim.epoch.try_into()?),
            // A write that changed nothing would leave the version as it was.
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        Ok(Lease { metadata, spec: Some(spec) })
    }
}

impl Register for KubernetesLease {
    fn name(&self) -> String {
        format!("the Lease {}", self.name)
    }

    fn read(&self) -> BoxFuture<'_, Result<Option<Entry>>> {
        async { Ok(self.leases.get_opt(&self.name).await.map_err(plainly)?.map(entry)) }.boxed()
    }

    fn swap<'a>(&'a self, expected: Option<&'a str>, claim: &'a Claim) -> BoxFuture<'a, Result<Option<String>>> {
        let swap = async move {
            let (lease, options) = (self.lease(expected, claim)?, PostParams::default());
            let written = match expected {
                Some(_) => self.leases.replace(&self.name, &options, &lease).await,
                None => self.leases.create(&options, &lease).await,
            };
            match written {
                Ok(lease) => Ok(lease.metadata.resource_version),
                Err(kube::Error::Api(status)) if status.code == CONFLICT => Ok(None),
                Err(error) => Err(plainly(error)),
            }
        };
        swap.boxed()
    }
}

fn entry(Lease { metadata, spec }: Lease) -> Entry {
    let (spec, count) = (spec.unwrap_or_default(), |it: Option<i32>| u64::try_from(it.unwrap_or(0)).unwrap_or(0));
    let claim = Claim {
        holder: spec.holder_identity.filter(|holder| !holder.is_empty()),
        address: metadata.annotations.and_then(|mut all| all.remove(ADDRESS)).unwrap_or_default(),
        epoch: count(spec.lease_transitions),
        lease_millis: count(spec.lease_duration_seconds) * 1000,
    };
    Entry { version: metadata.resource_version.unwrap_or_default(), claim }
}

/// The client's own words repeat each cause several times.
fn plainly(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => anyhow!("{}", anyhow::Error::new(other).root_cause()),
    }
}

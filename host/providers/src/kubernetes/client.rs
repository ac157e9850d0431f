//! The way to the API server.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tidemill_config::KubernetesOptions;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Its default namespace is the cluster's. It has not yet spoken to the server.
pub async fn client(options: &KubernetesOptions) -> Result<Client> {
    let chosen = KubeConfigOptions { context: options.context.clone(), ..Default::default() };
    let mut config = match (&options.config_file, &options.context) {
        (Some(file), _) => {
            let read = async { Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &chosen).await };
            read.await.with_context(|| format!("cannot use {} (kubernetes.config.file)", file.display()))?
        }
        (None, Some(_)) => Config::from_kubeconfig(&chosen).await.context("cannot use kubernetes.context")?,
        (None, None) => Config::infer().await.context("cannot find Kubernetes. Set kubernetes.config.file")?,
    };
    config.default_namespace = options.namespace.clone().unwrap_or(config.default_namespace);
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    // Its callers know when another try is of use.
    config.default_retry = false;
    Client::try_from(config).context("cannot use the credentials for Kubernetes")
}

pub fn cluster_id(options: &KubernetesOptions) -> Result<&str> {
    options.cluster_id.as_deref().context("a cluster on Kubernetes needs a name. Set kubernetes.cluster-id")
}

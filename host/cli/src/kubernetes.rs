//! `tidemill kubernetes`: starts and stops clusters there.

use anyhow::{Context, Result};
use clap::Subcommand;
use serde_json::json;
use tidemill_config::{Config, Settings};
use tidemill_providers::kubernetes::{Cluster, Manifests, Started};

use crate::args::{ConfigArgs, Format, JobArgs};
use crate::connect::{absolute, block_on};
use crate::job;
use crate::terminal::note;

#[derive(Subcommand)]
pub enum KubernetesCommand {
    /// Start a session cluster, which makes pods for TaskManagers as its jobs need them
    Session {
        #[command(flatten)]
        config: ConfigArgs,
        #[command(flatten)]
        format: Format,
    },
    /// Start a cluster that runs one package, and is removed when its jobs end. JOB may also be s3://BUCKET/KEY, or
    /// local:///PATH in the image
    #[command(override_usage = "tidemill kubernetes application [OPTIONS] <JOB> [ARGS]...")]
    Application {
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        job: JobArgs,
    },
    /// Remove a cluster and its TaskManagers
    Stop {
        #[command(flatten)]
        config: ConfigArgs,
        /// Its kubernetes.cluster-id
        id: String,
    },
}

pub fn manage(command: KubernetesCommand) -> Result<()> {
    match command {
        KubernetesCommand::Session { config, format } => block_on(session(config.read()?, format)),
        KubernetesCommand::Application { format, job } => block_on(application(&job, format)),
        KubernetesCommand::Stop { config, id } => block_on(async {
            let mut settings = config.read()?;
            settings.insert("kubernetes.cluster-id".into(), id.clone());
            Cluster::find(&Config::new(settings)?).await?.stop().await?;
            note(format_args!("Removed the cluster {id}"));
            Ok(())
        }),
    }
}

async fn session(settings: Settings, format: Format) -> Result<()> {
    let manifests = Manifests::new(settings.clone(), None)?;
    let cluster = Cluster::find(&Config::new(settings)?).await?;
    report(&cluster, cluster.start(&manifests, async { Ok(()) }).await?, format)
}

async fn application(job: &JobArgs, format: Format) -> Result<()> {
    let (config, mut words) = (job.config()?, job.job_and_args.clone());
    let cluster = Cluster::find(&config).await?;
    let mut component = None;
    if let Some(path) = words[0].strip_prefix("local://") {
        words[0] = path.to_owned();
    } else if !words[0].starts_with("s3://") {
        let target = config.kubernetes.upload_target.as_ref().or(config.checkpoint_dir.as_ref()).context(
            "the package needs a place where the JobManager can read it. Set kubernetes.artifacts.local-upload-target, \
             or give JOB as local:///PATH in the image",
        )?;
        let (target, name) = (absolute(target)?, job::package_name(job.path()));
        words[0] =
            format!("{}/packages/{}/{}/{name}.wasm", target.trim_end_matches('/'), cluster.namespace(), cluster.id);
        component = Some(job::read(job.path())?);
    }
    let manifests = Manifests::new(job.settings()?, Some(&words))?;
    let upload = async {
        let Some(component) = component else { return Ok(()) };
        let (storage, location) = (config.storage(&tokio::runtime::Handle::current()), words[0].clone());
        tokio::task::spawn_blocking(move || job::store(&storage, &location, component)).await?
    };
    report(&cluster, cluster.start(&manifests, upload).await?, format)
}

fn report(cluster: &Cluster, started: Started, format: Format) -> Result<()> {
    let (id, namespace) = (&cluster.id, cluster.namespace());
    match started {
        Started::Ready(url) => {
            format.report(&format!("Cluster: {id}\nREST: {url}\n"), &json!({"id": id, "rest": url}))?;
            note(format_args!(
                "To reach it from here: kubectl -n {namespace} port-forward service/{id}-rest 8081:rest"
            ));
        }
        Started::Ended => {
            format.report(&format!("Cluster: {id}\n"), &json!({"id": id, "rest": null}))?;
            note(format_args!(
                "It has ended already. For the outcome: kubectl -n {namespace} events --for deployment/{id}"
            ));
        }
    }
    Ok(())
}

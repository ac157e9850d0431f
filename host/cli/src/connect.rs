//! From the command line to a client: which cluster, and with what configuration.

use anyhow::{Result, ensure};
use tidemill_client::{Builder, Client, Job};
use tidemill_config::{Scope, Settings};

use crate::args::{Cluster, ConfigArgs, Server, Target};
use crate::terminal::note;

/// The keys that only a process can have, and that mean something to a client.
const CLIENT_KEYS: [&str; 3] = ["rest.", "client.", "security.ssl.rest."];
/// The keys of a job whose values are places.
const PLACE_KEYS: [&str; 4] = [
    "execution.state-recovery.path",
    "execution.checkpointing.dir",
    "execution.checkpointing.savepoint-dir",
    "pipeline.replace-",
];

pub fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(command);
    // One of its threads may be stuck writing to a full pipe.
    runtime.shutdown_background();
    ended
}

impl Cluster {
    /// If a cluster is named at all.
    pub fn address(&self, settings: &Settings) -> Option<String> {
        self.jobmanager.clone().or_else(|| settings.get("rest.address").cloned())
    }

    /// Of the cluster that is named, or else the one on this machine.
    pub fn connect(&self, config: &ConfigArgs, mut settings: Settings) -> Result<Client> {
        // A file or the environment may be the cluster's too, and so have its keys. A definition is meant for the job.
        for key in config.definitions.iter().filter_map(|definition| Some(definition.split_once('=')?.0.trim())) {
            ensure!(
                tidemill_config::scope(key)? == Scope::Job || CLIENT_KEYS.iter().any(|it| key.starts_with(it)),
                "{key} belongs to the cluster, and a job cannot set it. Set it where the cluster is started"
            );
        }
        make_places_absolute(&mut settings)?;
        let address = self.address(&settings).unwrap_or_else(|| "localhost".into());
        Ok(builder(settings).connect(&address)?)
    }
}

impl Server {
    pub fn connect(&self) -> Result<Client> {
        self.cluster.connect(&self.config, self.config.read()?)
    }
}

impl Target {
    pub async fn find(&self) -> Result<Job> {
        Ok(self.server.connect()?.job(&self.job_id.to_string()).await?)
    }
}

pub fn builder(settings: Settings) -> Builder {
    let builder = settings.into_iter().fold(Client::builder(), |builder, (key, value)| builder.set(key, value));
    builder.on_compile(|name| note(format_args!("Compiling {name} to machine code, which is kept for the next run")))
}

pub fn make_places_absolute(settings: &mut Settings) -> Result<()> {
    for (_, place) in settings.iter_mut().filter(|(key, _)| PLACE_KEYS.iter().any(|it| key.starts_with(it))) {
        *place = absolute(place)?;
    }
    Ok(())
}

/// The job may run in another folder than this command.
pub fn absolute(location: &str) -> Result<String> {
    let is_url = location.contains("://") || location.starts_with("file:");
    Ok(if is_url || location.is_empty() {
        location.into()
    } else {
        std::path::absolute(location)?.display().to_string()
    })
}

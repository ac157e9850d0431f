//! The configuration keys, and where their values come from.

mod availability;
mod keys;
mod provider;
mod recovery;
mod security;
mod sources;
mod values;
pub mod yaml;
mod yarn;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use tidemill_protocol::Heartbeats;
use tidemill_state::BackendKind;
use tidemill_storage::{S3Options, Storage};
use tokio::runtime::Handle;

pub use availability::{AvailabilityOptions, Election, EtcdOptions};
use keys::Key;
pub use keys::Scope;
pub use provider::{KubernetesOptions, PodOptions, ProviderKind, ProviderOptions};
pub use recovery::{Backoff, CheckpointTiming, RestartStrategy};
pub use security::{Listener, SecurityOptions};
pub use sources::{read, variable};
pub use values::size;
pub use yarn::YarnOptions;

/// The keys whose values are never shown.
pub const SECRETS: &[&str] =
    &["s3.access-key", "s3.secret-key", "rest.token", "security.internal.secret", "high-availability.etcd.password"];
pub const DEFAULT_REST_PORT: u16 = 8081;

/// Keys and their values, as written.
pub type Settings = BTreeMap<String, String>;

/// Each member is set by a key, which has its meaning and its default. It holds secrets, so it is not `Debug`.
#[derive(Clone, Default)]
pub struct Config {
    given: Settings,

    pub parallelism: Option<u32>,
    pub max_parallelism: Option<u32>,
    pub name: Option<String>,
    pub chaining: bool,
    pub combiner: bool,
    pub batch_size: u32,
    pub buffer_timeout: Duration,
    pub replaced_sources: BTreeMap<String, String>,
    pub replaced_sinks: BTreeMap<String, String>,
    pub backend: BackendKind,

    pub checkpoint_dir: Option<String>,
    pub savepoint_dir: Option<String>,
    pub timing: CheckpointTiming,
    pub retained: u32,
    pub deletes_on_cancel: bool,
    pub restore_from: Option<String>,
    pub drops_unclaimed_state: bool,
    strategy: Option<recovery::Strategy>,
    fixed_attempts: u32,
    fixed_delay: Duration,
    backoff: Backoff,

    rpc_addresses: Vec<String>,
    pub rpc_port: u16,
    pub rpc_bind_host: String,
    pub data_dir: Option<PathBuf>,
    pub remembered_jobs: u32,
    pub availability: AvailabilityOptions,
    pub rest_address: Option<String>,
    pub rest_bind_address: String,
    pub rest_port: Option<u16>,
    pub max_upload: usize,
    pub rest_token: Option<String>,
    pub client_timeout: Duration,
    pub managed_memory: Option<usize>,
    pub disk: Option<usize>,
    pub sandbox: tidemill_sandbox::Limits,
    pub slots: Option<u32>,
    pub resource_id: Option<String>,
    pub data_bind_host: String,
    pub data_host: Option<String>,
    pub data_port: u16,
    pub reserved_for: Option<String>,
    pub drain_timeout: Duration,
    pub orphan_timeout: Option<Duration>,
    pub cancellation_timeout: Duration,
    pub heartbeats: Heartbeats,
    pub scratch: Vec<PathBuf>,
    s3: S3Options,

    pub provider: ProviderOptions,
    pub kubernetes: KubernetesOptions,
    pub yarn: YarnOptions,

    pub metrics_port: Option<u16>,
    pub log_level: Option<tracing::level_filters::LevelFilter>,
    pub logs_json: bool,

    pub security: SecurityOptions,
}

impl Config {
    pub fn load(file: Option<&Path>, definitions: &[String]) -> Result<Self> {
        Self::new(read(file, definitions)?)
    }

    pub fn new(given: Settings) -> Result<Self> {
        let mut config = Self::default();
        for (_, key) in keys::all() {
            if let keys::Unset::Value(value) = key.default {
                config.set(key.name, value)?;
            }
        }
        given.iter().try_for_each(|(name, value)| config.set(name, value))?;
        ensure!(
            config.heartbeats.timeout > config.heartbeats.interval,
            "heartbeat.timeout must be longer than heartbeat.interval. Raise one or lower the other"
        );
        ensure!(
            config.timing.interval.is_none() || config.checkpoint_dir.is_some(),
            "execution.checkpointing.interval needs a place for the checkpoints. Set execution.checkpointing.dir"
        );
        ensure!(
            config.backoff.max >= config.backoff.initial,
            "restart-strategy.exponential-delay.max-backoff must be at least as long as initial-backoff"
        );
        Ok(Self { given, ..config })
    }

    /// This process's configuration, with what was set for one job on top.
    pub fn for_job(&self, settings: &Settings) -> Result<Self> {
        for name in settings.keys() {
            ensure!(
                scope(name)? == Scope::Job,
                "{name} belongs to the cluster, and a job cannot set it. Set it where the cluster is started"
            );
        }
        Self::new(self.given.clone().into_iter().chain(settings.clone()).collect())
    }

    /// What was given of the keys of one scope.
    pub fn settings(&self, wanted: Scope) -> Settings {
        self.given.clone().into_iter().filter(|(name, _)| scope(name).is_ok_and(|it| it == wanted)).collect()
    }

    /// All that was given, without its secrets.
    pub fn shown(&self) -> Settings {
        let mut shown = self.given.clone();
        shown.iter_mut().filter(|(name, _)| SECRETS.contains(&name.as_str())).for_each(|(_, it)| *it = "******".into());
        shown
    }

    pub fn storage(&self, runtime: &Handle) -> Storage {
        Storage::new(self.s3.clone(), runtime.clone())
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let (_, key, id) = find(name)?;
        let shown = if SECRETS.contains(&name) { "that".to_owned() } else { format!("{value:?}") };
        (key.set)(self, id, value).map_err(|wanted| anyhow!("{name} cannot be {shown}. Give it {wanted}"))
    }
}

/// Fails if there is no such key.
pub fn scope(name: &str) -> Result<Scope> {
    find(name).map(|(scope, ..)| scope)
}

/// Also returns the text that stands for `<id>`.
fn find(name: &str) -> Result<(Scope, &'static Key, &str)> {
    keys::all().find_map(|(scope, key)| Some((scope, key, key.matches(name)?))).ok_or_else(|| {
        let likeness = |known: &&str| strsim::sorensen_dice(&known.to_lowercase(), &name.to_lowercase());
        let nearest = keys::all().map(|(_, key)| key.name).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        anyhow!("there is no configuration key {name:?}. The nearest one is {}", nearest.unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(yaml: &str, definitions: &[&str]) -> Result<Config> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, yaml).unwrap();
        Config::load(Some(file.path()), &definitions.iter().map(ToString::to_string).collect::<Vec<_>>())
    }

    #[test]
    fn definitions_win_over_the_file_which_wins_over_defaults() {
        let yaml = "parallelism.default: 3\npipeline:\n  combiner.enabled: false\n  name: old # a comment\n";
        let config = load(yaml, &["pipeline.name=a=b", "pipeline.replace-sink.my.sink=out"]).unwrap();
        assert_eq!((config.parallelism, config.combiner, config.chaining), (Some(3), false, true));
        assert_eq!((config.name.as_deref(), config.batch_size), (Some("a=b"), 1024));
        assert_eq!((config.max_parallelism, config.restarts(true)), (None, RestartStrategy::None));
        assert_eq!(config.replaced_sinks["my.sink"], "out");
    }

    #[test]
    fn errors_say_what_to_write() {
        for (yaml, definition, expected) in [
            ("", "paralelism.default=2", "nearest one is parallelism.default"),
            ("", "taskmanager.numberoftaskslots=2", "nearest one is taskmanager.numberOfTaskSlots"),
            ("", "pipeline.replace-sink.=x", "nearest one is pipeline.replace-sink.<id>"),
            ("", "execution.batch-size=0", "from 1 to 65536"),
            ("", "pipeline.combiner.enabled", "-D key=value"),
            ("", "heartbeat.interval=1 h", "longer than heartbeat.interval"),
            ("", "execution.checkpointing.interval=1s", "Set execution.checkpointing.dir"),
            ("", "state.backend.type=heap", "hashmap or rocksdb"),
            ("", "restart-strategy.exponential-delay.jitter-factor=NaN", "a number from 0 to 1"),
            ("", "restart-strategy.exponential-delay.max-backoff=1ms", "at least as long as initial-backoff"),
            ("", "s3.secret-key: hunter2", "-D s3.secret-key has no value"),
            ("pipeline.name: [[a]]", "pipeline.name=a", "pipeline.name needs a value"),
            ("pipeline.name=a", "pipeline.name=a", "must be YAML"),
            ("rest.port: 1\nrest:\n  port: 2", "pipeline.name=a", "rest.port is given twice"),
            ("rest:\n\tport: 2", "pipeline.name=a", "Line 2 has a tab"),
            ("rest.port:\u{a0}1\nrest.address: a", "pipeline.name=a", "Line 1 has a no-break space"),
        ] {
            let error = format!("{:#}", load(yaml, &[definition]).err().unwrap());
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn a_job_changes_only_its_own_keys_and_is_not_told_secrets() {
        let cluster = load("parallelism.default: 3\ns3.secret-key: hunter2\nrest.port: 1", &[]).unwrap();
        let job = |key: &str, value: &str| cluster.for_job(&[(key.into(), value.into())].into());
        let settings = job("pipeline.name", "mine").unwrap().settings(Scope::Job);
        assert_eq!(settings.keys().collect::<Vec<_>>(), ["parallelism.default", "pipeline.name"]);
        assert!(job("s3.endpoint", "elsewhere").err().unwrap().to_string().contains("belongs to the cluster"));
        assert_eq!(cluster.shown()["s3.secret-key"], "******");
    }

    /// With `UPDATE_MANUAL=1` it rewrites the tables.
    #[test]
    fn the_manual_lists_exactly_these_keys() {
        let mut tables = String::new();
        for (heading, _, keys) in keys::TABLES {
            tables += &format!("### {heading}\n\n| Key | Default | Meaning |\n|---|---|---|\n");
            tables.extend(keys.iter().map(|key| match key.default {
                keys::Unset::Value(value) => format!("| `{}` | `{value}` | {} |\n", key.name, key.meaning),
                keys::Unset::Means(words) => format!("| `{}` | {words} | {} |\n", key.name, key.meaning),
            }));
            tables += "\n";
        }
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md");
        let manual = std::fs::read_to_string(path).unwrap();
        let (start, end) = (manual.find("### ").unwrap(), manual.find("## Values").unwrap());
        if std::env::var_os("UPDATE_MANUAL").is_some() {
            return std::fs::write(path, [&manual[..start], &tables, &manual[end..]].concat()).unwrap();
        }
        assert_eq!(manual[start..end], tables, "run this test with UPDATE_MANUAL=1");
    }
}

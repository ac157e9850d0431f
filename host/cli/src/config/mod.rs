//! Settings from `--config FILE` and `-D key=value`.

mod keys;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tidemill_jobmanager::{Backoff, CheckpointTiming, Recovery, RestartStrategy};
use tidemill_state::BackendKind;
use tidemill_storage::{S3Options, Storage};
use tokio::runtime::Runtime;
use yaml_serde::Value;

use keys::KEYS;

/// The keys whose values are never shown.
pub const SECRETS: [&str; 2] = ["s3.access-key", "s3.secret-key"];
/// Unless a strategy is chosen. A failure that comes back each time must end the run, and be seen.
const DEFAULT_RESTARTS: u32 = 3;

/// Each member is set by one of [`KEYS`], which has its meaning and its default. It holds secrets, so it is not `Debug`.
#[derive(Default)]
pub struct Config {
    pub parallelism: Option<u32>,
    pub max_parallelism: Option<u32>,
    pub name: Option<String>,
    pub chaining: bool,
    pub combiner: bool,
    pub managed_memory: Option<usize>,
    pub slots: Option<u32>,
    pub batch_size: u32,
    pub buffer_timeout: Duration,
    pub heartbeat_interval: Duration,
    pub heartbeat_timeout: Duration,
    pub replaced_sources: BTreeMap<String, String>,
    pub replaced_sinks: BTreeMap<String, String>,
    pub backend: BackendKind,
    pub scratch: Vec<PathBuf>,
    pub checkpoint_dir: Option<String>,
    pub rest_port: Option<u16>,
    savepoint_dir: Option<String>,
    timing: CheckpointTiming,
    retained: u32,
    strategy: Option<Strategy>,
    fixed_attempts: u32,
    fixed_delay: Duration,
    backoff: Backoff,
    s3: S3Options,
}

#[derive(Clone, Copy)]
enum Strategy {
    None,
    FixedDelay,
    ExponentialDelay,
}

impl Config {
    /// A definition wins over the file, and over the definitions before it.
    pub fn load(file: Option<&Path>, definitions: &[String]) -> Result<Self> {
        let mut config = Self::default();
        for key in KEYS {
            if let keys::Unset::Value(value) = key.default {
                config.set(key.name, value)?;
            }
        }
        if let Some(file) = file {
            config.read(file).with_context(|| format!("cannot use the configuration file {}", file.display()))?;
        }
        for definition in definitions {
            let shown = SECRETS.into_iter().find(|key| definition.contains(key)).unwrap_or(definition);
            let (key, value) =
                definition.split_once('=').with_context(|| format!("-D {shown} has no value. Write -D key=value"))?;
            config.set(key.trim(), value)?;
        }
        ensure!(
            config.heartbeat_timeout > config.heartbeat_interval,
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
        Ok(config)
    }

    pub fn storage(&self, runtime: &Runtime) -> Storage {
        Storage::new(self.s3.clone(), runtime.handle().clone())
    }

    pub fn recovery(&self) -> Recovery {
        let restarts = match self.strategy {
            None if self.checkpoint_dir.is_some() => {
                let attempts = self.backoff.attempts.or(Some(DEFAULT_RESTARTS));
                RestartStrategy::ExponentialDelay(Backoff { attempts, ..self.backoff })
            }
            None | Some(Strategy::None) => RestartStrategy::None,
            Some(Strategy::FixedDelay) => {
                RestartStrategy::FixedDelay { attempts: self.fixed_attempts, delay: self.fixed_delay }
            }
            Some(Strategy::ExponentialDelay) => RestartStrategy::ExponentialDelay(self.backoff),
        };
        let (checkpoint_dir, savepoint_dir) = (self.checkpoint_dir.clone(), self.savepoint_dir.clone());
        Recovery { checkpoint_dir, savepoint_dir, timing: self.timing, retained: self.retained as usize, restarts }
    }

    fn read(&mut self, file: &Path) -> Result<()> {
        match yaml_serde::from_str(&std::fs::read_to_string(file)?)? {
            Value::Null => Ok(()),
            settings @ Value::Mapping(_) => self.set_yaml("", &settings),
            _ => bail!("it must be YAML with a `key: value` on each line"),
        }
    }

    /// Nested keys are joined with dots, as in Flink's `config.yaml`.
    fn set_yaml(&mut self, key: &str, value: &Value) -> Result<()> {
        let Value::Mapping(members) = value else {
            return self.set(key, &scalar(value).with_context(|| format!("{key} needs a single value"))?);
        };
        members.iter().try_for_each(|(name, value)| {
            let name = scalar(name).context("a key must be text")?;
            self.set_yaml(&if key.is_empty() { name } else { format!("{key}.{name}") }, value)
        })
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let (key, id) = KEYS.iter().find_map(|key| Some((key, key.matches(name)?))).ok_or_else(|| unknown(name))?;
        (key.set)(self, id, value).map_err(|wanted| anyhow!("{name} cannot be {value:?}. Give it {wanted}"))
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => None,
    }
}

fn unknown(name: &str) -> anyhow::Error {
    let likeness = |known: &&str| strsim::sorensen_dice(&known.to_lowercase(), &name.to_lowercase());
    let nearest = KEYS.iter().map(|key| key.name).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    anyhow!("there is no configuration key {name:?}. The nearest one is {}", nearest.unwrap_or_default())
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
        let yaml = "parallelism.default: 3\npipeline:\n  combiner: false\n  name: old # a comment\n";
        let config = load(yaml, &["pipeline.name=a=b", "pipeline.replace-sink.my.sink=out"]).unwrap();
        assert_eq!((config.parallelism, config.combiner, config.chaining), (Some(3), false, true));
        assert_eq!((config.name.as_deref(), config.batch_size), (Some("a=b"), 1024));
        assert_eq!((config.max_parallelism, config.recovery().restarts), (None, RestartStrategy::None));
        assert_eq!(config.replaced_sinks["my.sink"], "out");
    }

    #[test]
    fn errors_say_what_to_write() {
        for (yaml, definition, expected) in [
            ("", "paralelism.default=2", "nearest one is parallelism.default"),
            ("", "taskmanager.numberoftaskslots=2", "nearest one is taskmanager.numberOfTaskSlots"),
            ("", "pipeline.replace-sink.=x", "nearest one is pipeline.replace-sink.<id>"),
            ("", "execution.batch-size=0", "from 1 to 65536"),
            ("", "pipeline.combiner", "-D key=value"),
            ("", "heartbeat.interval=1 h", "longer than heartbeat.interval"),
            ("", "execution.checkpointing.interval=1s", "Set execution.checkpointing.dir"),
            ("", "state.backend.type=heap", "hashmap or rocksdb"),
            ("", "restart-strategy.exponential-delay.jitter-factor=NaN", "a number from 0 to 1"),
            ("", "restart-strategy.exponential-delay.max-backoff=1ms", "at least as long as initial-backoff"),
            ("", "s3.secret-key: hunter2", "-D s3.secret-key has no value"),
            ("pipeline.name: [a]", "pipeline.name=a", "pipeline.name needs a single value"),
            ("pipeline.name=a", "pipeline.name=a", "must be YAML"),
        ] {
            let error = format!("{:#}", load(yaml, &[definition]).err().unwrap());
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn the_manual_lists_exactly_these_keys() {
        let table = KEYS.iter().map(|key| match key.default {
            keys::Unset::Value(value) => format!("| `{}` | `{value}` | {} |", key.name, key.meaning),
            keys::Unset::Means(words) => format!("| `{}` | {words} | {} |", key.name, key.meaning),
        });
        let manual = include_str!("../../../../docs/configuration.md").lines();
        let rows = manual.skip_while(|line| !line.starts_with("| Key |")).skip(2).take_while(|line| !line.is_empty());
        let table = table.collect::<Vec<_>>().join("\n");
        assert!(rows.eq(table.lines()), "the table of keys in docs/configuration.md should be:\n{table}");
    }
}

//! Reads settings from a file, the environment and `-D`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use yaml_serde::Value;

use crate::{SECRETS, Settings, keys, yaml};

/// A definition wins over those before it, they over the environment, and that over the file.
pub fn read(file: Option<&Path>, definitions: &[String]) -> Result<Settings> {
    let mut settings = Settings::new();
    if let Some(file) = file {
        let read = read_file(file, &mut settings);
        read.with_context(|| format!("cannot use the configuration file {}", file.display()))?;
    }
    settings
        .extend(keys::all().filter_map(|(_, key)| Some((key.name.into(), std::env::var(variable(key.name)).ok()?))));
    for definition in definitions {
        let shown = SECRETS.iter().copied().find(|key| definition.contains(key)).unwrap_or(definition);
        let (key, value) =
            definition.split_once('=').with_context(|| format!("-D {shown} has no value. Write -D key=value"))?;
        settings.insert(key.trim().into(), value.into());
    }
    Ok(settings)
}

/// The environment variable that sets a key, such as `TIDEMILL_REST_BIND_ADDRESS`.
pub fn variable(key: &str) -> String {
    format!("TIDEMILL_{}", key.to_uppercase().replace(['.', '-'], "_"))
}

fn read_file(file: &Path, settings: &mut Settings) -> Result<()> {
    match yaml::parse(&yaml::decode(&std::fs::read(file)?)?)? {
        Value::Null => Ok(()),
        members @ Value::Mapping(_) => flatten("", &members, settings),
        _ => bail!("it must be YAML with a `key: value` on each line"),
    }
}

/// Nested keys are joined with dots, as in Flink's `config.yaml`, and the items of a list with commas.
fn flatten(key: &str, value: &Value, settings: &mut Settings) -> Result<()> {
    let text = match value {
        Value::Mapping(members) => {
            return members.iter().try_for_each(|(name, value)| {
                let name = scalar(name).context("a key must be text")?;
                flatten(&if key.is_empty() { name } else { format!("{key}.{name}") }, value, settings)
            });
        }
        Value::Sequence(items) => items.iter().map(scalar).collect::<Option<Vec<_>>>().map(|items| items.join(",")),
        single => scalar(single),
    };
    let text = text.with_context(|| format!("{key} needs a value, or a list of plain values"))?;
    ensure!(settings.insert(key.into(), text).is_none(), "{key} is given twice, whole and nested. Keep one");
    Ok(())
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => None,
    }
}

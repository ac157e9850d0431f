//! Reading and writing the file.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use tidemill_config::yaml;
use yaml_serde::Value;

use crate::{NamedConnection, Tenants, VERSION};

const HEADING: &str =
    "# Tidemill's tenants. `tidemill tenant` keeps the comments above the first key, and no others.\n";

pub fn read(path: &Path) -> Result<Tenants> {
    let read = match text(path) {
        Ok(Some(text)) => parse(&text),
        Ok(None) => Err(anyhow!("it does not exist. `tidemill tenant add NAME` makes it")),
        Err(error) => Err(error),
    };
    read.with_context(|| unusable(path))
}

/// Reads a file that holds what would stand under one connection's name.
pub fn read_connection(path: &Path) -> Result<NamedConnection> {
    let read = text(path).and_then(|text| yaml::parse(&text.context("it does not exist")?));
    read.with_context(|| format!("cannot use the connection in {}", path.display()))
}

/// Changes the file, or makes it. Readers find the old one or the new one, and other editors wait their turn.
pub fn edit<T>(path: &Path, change: impl FnOnce(&mut Tenants) -> Result<T>) -> Result<T> {
    let unwritable = || format!("cannot write the tenants file {}", path.display());
    // A link stays a link.
    let target = path.canonicalize().or_else(|_| std::path::absolute(path)).with_context(unwritable)?;
    let folder = target.parent().with_context(unwritable)?;
    let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder)).with_context(unwritable)?;
    lock.lock().with_context(unwritable)?;

    let old = text(&target).with_context(|| unusable(path))?.filter(|old| !old.trim().is_empty());
    let mut tenants = old.as_deref().map(parse).transpose().with_context(|| unusable(path))?.unwrap_or_default();
    let outcome = change(&mut tenants)?;
    tenants.check()?;

    let lines = old.as_deref().unwrap_or(HEADING).lines();
    let comments = lines.take_while(|line| line.trim().is_empty() || line.trim_start().starts_with('#'));
    let new = comments.flat_map(|line| [line, "\n"]).collect::<String>() + &yaml_serde::to_string(&tenants)?;
    replace(&target, folder, &new).and_then(|()| Ok(lock.sync_all()?)).with_context(unwritable)?;
    Ok(outcome)
}

fn replace(path: &Path, folder: &Path, text: &str) -> Result<()> {
    // Its mode is 600 from the start.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    // Or an edit by root would lock the server out.
    if let Ok(old) = fs::metadata(path)
        && old.uid() != file.as_file().metadata()?.uid()
    {
        fchown(&file, Some(old.uid()), Some(old.gid())).context("it belongs to another user")?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

fn unusable(path: &Path) -> String {
    format!("cannot use the tenants file {}", path.display())
}

fn text(path: &Path) -> Result<Option<String>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    yaml::decode(&bytes).map(Some)
}

pub(crate) fn parse(text: &str) -> Result<Tenants> {
    // This pass also finds a key that is given twice, of which a map would silently keep the last.
    match yaml::parse::<Value>(text)?.get("version").and_then(Value::as_u64) {
        Some(version) if version == u64::from(VERSION) => {}
        Some(version) => bail!("it has version {version}, and this Tidemill reads version {VERSION}. Use a newer one"),
        None => bail!("it must be YAML with the keys `version: {VERSION}` and `tenants`"),
    }
    let tenants: Tenants = yaml::parse(text)?;
    tenants.check().map(|()| tenants)
}

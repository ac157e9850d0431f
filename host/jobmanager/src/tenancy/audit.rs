//! The record of who did what, as JSON Lines. Its members are described in docs/tenants.md.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use tidemill_tenants::{Tenant, Tenants};

use crate::{Error, JobHandle};

/// So that strangers cannot fill the disk in a hurry.
const STRANGERS_A_WINDOW: u64 = 200;
const WINDOW: Duration = Duration::from_secs(10);

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Entry {
    pub event: &'static str,
    pub tenant: Option<String>,
    /// Its id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Serialize)]
struct Line<'a> {
    time: String,
    #[serde(flatten)]
    entry: &'a Entry,
}

pub struct Audit {
    path: Option<PathBuf>,
    /// When the window began, and how many requests of strangers it has seen.
    strangers: Mutex<(Instant, u64)>,
}

impl Entry {
    pub fn of_job(event: &'static str, job: &JobHandle, detail: &str) -> Self {
        Self {
            event,
            tenant: job.tenant(),
            jobs: vec![job.id().to_string()],
            detail: Some(detail.into()),
            ..Self::default()
        }
    }
}

impl Audit {
    pub fn open(path: Option<PathBuf>) -> Result<Self, Error> {
        path.iter().try_for_each(|path| append(path).map(drop).map_err(|it| Error::Internal(unwritable(path, &it))))?;
        Ok(Self { path, strangers: Mutex::new((Instant::now(), 0)) })
    }

    /// The file is opened each time, so that it can be rotated by renaming it.
    pub fn write(&self, entry: &Entry) {
        let Some(path) = &self.path else { return };
        let line = Line { time: format!("{:.3}", jiff::Timestamp::now()), entry };
        let line = serde_json::to_string(&line).expect("an entry is plain data");
        if let Err(error) = append(path).and_then(|mut file| file.write_all(format!("{line}\n").as_bytes())) {
            tracing::error!("{}. It lacks {line}", unwritable(path, &error));
        }
    }

    /// For a request that was refused before anybody was known to have made it.
    pub fn write_of_stranger(&self, entry: &Entry) {
        let mut strangers = self.strangers.lock();
        if strangers.0.elapsed() >= WINDOW {
            *strangers = (Instant::now(), 0);
        }
        strangers.1 += 1;
        if strangers.1 <= STRANGERS_A_WINDOW {
            self.write(entry);
        } else if strangers.1 == STRANGERS_A_WINDOW + 1 {
            let detail = Some(format!("further requests without a valid token are left out, for up to {WINDOW:?}"));
            self.write(&Entry { event: "flood", detail, ..Entry::default() });
        }
    }

    pub fn note_changes(&self, before: &Tenants, after: &Tenants) {
        let note = |event, name: &String, token, detail| {
            self.write(&Entry { event, tenant: Some(name.clone()), token, detail, ..Entry::default() });
        };
        for name in before.tenants.keys().filter(|name| !after.tenants.contains_key(*name)) {
            note("tenant-removed", name, None, None);
        }
        for (name, new) in &after.tenants {
            let old = before.tenants.get(name);
            match old.map(|old| differences(old, new)) {
                None => note("tenant-added", name, None, None),
                Some(keys) if !keys.is_empty() => note("tenant-changed", name, None, Some(keys.join(", "))),
                Some(_) => {}
            }
            let old = old.map_or(&[][..], |old| &old.tokens);
            for (event, these, others) in
                [("token-added", &new.tokens[..], old), ("token-revoked", old, &new.tokens[..])]
            {
                these
                    .iter()
                    .filter(|it| !others.contains(it))
                    .for_each(|it| note(event, name, Some(it.id.clone()), None));
            }
        }
    }
}

fn differences(old: &Tenant, new: &Tenant) -> Vec<&'static str> {
    let keys = [
        ("role", old.role != new.role),
        ("quotas", old.quotas != new.quotas),
        ("paths", old.paths != new.paths),
        ("http-hosts", old.http_hosts != new.http_hosts),
        ("own-connections", old.own_connections != new.own_connections),
        ("connections", old.connections != new.connections),
    ];
    keys.into_iter().filter_map(|(key, differs)| differs.then_some(key)).collect()
}

fn append(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

fn unwritable(path: &Path, error: &io::Error) -> String {
    format!("cannot write the audit log {}: {error}", path.display())
}

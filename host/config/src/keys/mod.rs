//! The tables of configuration keys.

mod availability;
mod job;
mod kubernetes;
mod monitoring;
mod process;
mod provider;
mod recovery;
mod rest;
mod sandbox;
mod security;
mod yarn;

use crate::Config;
use crate::values::Parsed;

/// In the order of the manual, each with its heading there.
pub const TABLES: &[(&str, Scope, &[Key])] = &[
    ("Jobs", Scope::Job, job::KEYS),
    ("Checkpoints and restarts", Scope::Job, recovery::KEYS),
    ("Processes", Scope::Process, process::KEYS),
    ("High availability", Scope::Process, availability::KEYS),
    ("Providers of TaskManagers", Scope::Process, provider::KEYS),
    ("Kubernetes", Scope::Process, kubernetes::KEYS),
    ("YARN", Scope::Process, yarn::KEYS),
    ("Isolation", Scope::Process, sandbox::KEYS),
    ("The REST API and its clients", Scope::Process, rest::KEYS),
    ("Metrics and logs", Scope::Process, monitoring::KEYS),
    ("Security", Scope::Process, security::KEYS),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Whoever submits a job may set it. On a cluster it is the default for all jobs.
    Job,
    Process,
}

pub fn all() -> impl Iterator<Item = (Scope, &'static Key)> {
    TABLES.iter().flat_map(|&(_, scope, keys)| keys.iter().map(move |key| (scope, key)))
}

pub struct Key {
    /// If it ends in `<id>`, any text may stand there.
    pub name: &'static str,
    pub default: Unset,
    #[cfg_attr(not(test), expect(dead_code, reason = "a test keeps the manual in step with it"))]
    pub meaning: &'static str,
    /// Takes the text for `<id>`, and the value.
    pub set: fn(&mut Config, &str, &str) -> Parsed<()>,
}

/// What holds when a key is not set.
pub enum Unset {
    Value(&'static str),
    Means(#[cfg_attr(not(test), expect(dead_code, reason = "a test keeps the manual in step with it"))] &'static str),
}

impl Key {
    /// The text for `<id>`, which is empty for a key without one.
    pub fn matches<'a>(&self, name: &'a str) -> Option<&'a str> {
        match self.name.strip_suffix("<id>") {
            Some(prefix) => name.strip_prefix(prefix).filter(|id| !id.is_empty()),
            None => (name == self.name).then_some(""),
        }
    }
}

//! All that it takes to start a job again. This is a stored format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tidemill_config::Settings;
use tidemill_protocol::{JobId, Outcome, Split};

const RESTORE_FROM: &str = "execution.state-recovery.path";

/// The splits of each source, by its operator's index.
pub type Listed = BTreeMap<usize, Arc<[Split]>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Record {
    pub id: JobId,
    /// The same for the jobs of one run of `main`.
    pub application: JobId,
    pub tenant: Option<String>,
    /// In milliseconds since 1970.
    pub submitted: i64,
    /// The hash of the package's bytes, in hex.
    pub package: String,
    pub package_name: String,
    pub args: Vec<String>,
    /// The cluster's settings for jobs when this one was submitted, and the submitter's.
    pub defaults: Settings,
    pub settings: Settings,
    /// The plan document as `main` gave it, and the place of this job in it.
    pub plan: Arc<str>,
    pub place: usize,
    /// That of the snapshot that it began from.
    pub restored_groups: Option<u32>,
    /// From an operator's index to the parallelism that a rescale gave it.
    pub parallelisms: BTreeMap<usize, u32>,
    /// As they were at submission. A source that starts at the latest offset would skip records if it were listed again.
    pub splits: Listed,
    /// With this, the job is never run again. It is written as soon as that is settled.
    pub end: Option<End>,
    pub next: Option<Box<Next>>,
    /// While the upgrade that started it may still be taken back, what would run in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Box<Record>>,
    /// Whether that upgrade was taken back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct End {
    pub at: i64,
    #[serde(flatten)]
    state: State,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "state")]
enum State {
    Finished,
    Cancelled,
    Failed { cause: String },
}

/// What runs in the job's place if this savepoint, at which it is being stopped, turns out to be complete.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Next {
    pub savepoint: String,
    pub record: Record,
}

impl Record {
    /// The job, set to begin from this snapshot.
    pub fn starting_at(&self, location: &str) -> Self {
        let mut record = Self { end: None, next: None, fallback: None, ..self.clone() };
        record.settings.insert(RESTORE_FROM.into(), location.into());
        record
    }

    /// The submitter's settings, but for where the job began.
    pub fn lasting_settings(&self) -> Settings {
        self.settings.clone().into_iter().filter(|(key, _)| !key.starts_with("execution.state-recovery.")).collect()
    }
}

impl End {
    pub fn new(outcome: Outcome, at: i64) -> Self {
        let state = match outcome {
            Outcome::Finished => State::Finished,
            Outcome::Cancelled => State::Cancelled,
            Outcome::Failed(cause) => State::Failed { cause },
        };
        Self { at, state }
    }

    pub fn outcome(&self) -> Outcome {
        match &self.state {
            State::Finished => Outcome::Finished,
            State::Cancelled => Outcome::Cancelled,
            State::Failed { cause } => Outcome::Failed(cause.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_format_1_is_read_and_written_as_it_was() {
        let stored = include_str!("../../../../tests/fixtures/jobmanager/job.json");
        let record: Record = serde_json::from_str(stored).unwrap();
        assert_eq!(record.end.as_ref().unwrap().outcome(), Outcome::Failed("a trap".into()));
        assert_eq!(serde_json::to_value(record).unwrap(), serde_json::from_str::<serde_json::Value>(stored).unwrap());
    }
}

//! What every connector does about a failure that may pass.

use serde::{Deserialize, Serialize};

/// The waits between attempts double, each shortened at random by up to half.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Retry {
    /// The first one included, so 1 never retries.
    pub attempts: u32,
    /// The first wait.
    pub backoff: i64,
    pub max_backoff: i64,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 5, backoff: 200, max_backoff: 10_000 }
    }
}

impl Retry {
    /// The error is the rest of a sentence whose subject is the operator.
    pub fn check(&self) -> Result<(), String> {
        let Self { attempts, backoff, max_backoff } = *self;
        if attempts == 0 {
            return Err("makes 0 attempts. Allow at least 1, which means no retry".into());
        }
        if backoff < 0 || max_backoff < 0 {
            return Err(format!("waits {} ms before a retry. Make it 0 or more", backoff.min(max_backoff)));
        }
        Ok(())
    }
}

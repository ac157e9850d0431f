//! What connectors do about a failure that may pass.

use serde::Serialize;

use crate::Millis;

/// How often a call to an outside service is tried. The waits in between double, each shortened at random by up to half.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
#[must_use]
pub struct Retry {
    attempts: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    backoff: Option<Millis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_backoff: Option<Millis>,
}

impl Retry {
    /// This many attempts, the first included, so 1 never retries. By default a connector makes 5.
    pub fn attempts(attempts: u32) -> Self {
        Self { attempts, backoff: None, max_backoff: None }
    }

    /// The first wait. By default 200 ms.
    pub fn backoff(self, wait: impl Into<Millis>) -> Self {
        Self { backoff: Some(wait.into()), ..self }
    }

    /// The longest wait. By default 10 seconds.
    pub fn max_backoff(self, wait: impl Into<Millis>) -> Self {
        Self { max_backoff: Some(wait.into()), ..self }
    }
}

//! Why a task stops early.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tidemill_budget::OverBudget;
use tidemill_frame::Malformed;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cancelled")]
    Cancelled,
    /// Without an operator, the whole chain is named.
    #[error("{message}")]
    Failed { operator: Option<usize>, message: String, over_budget: bool },
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A bug fails the task that met it, and no other.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Error::failed(format!("a bug in Tidemill: {}. Please report it", text.unwrap_or("a panic"))))
    })
}

impl Error {
    pub(crate) fn failed(message: impl ToString) -> Self {
        Self::Failed { operator: None, message: message.to_string(), over_budget: false }
    }

    pub(crate) fn malformed(problem: &str) -> Self {
        Malformed::new(problem).into()
    }

    /// Names the operator, unless one is named already.
    pub(crate) fn at(mut self, culprit: usize) -> Self {
        if let Self::Failed { operator, .. } = &mut self {
            operator.get_or_insert(culprit);
        }
        self
    }
}

impl From<Malformed> for Error {
    fn from(error: Malformed) -> Self {
        Self::failed(error)
    }
}

impl From<OverBudget> for Error {
    fn from(error: OverBudget) -> Self {
        Self::Failed { operator: None, message: error.to_string(), over_budget: !error.on_disk }
    }
}

impl From<tidemill_state::Error> for Error {
    fn from(error: tidemill_state::Error) -> Self {
        match error {
            tidemill_state::Error::OverBudget(cause) => cause.into(),
            other => Self::failed(other),
        }
    }
}

impl From<tidemill_snapshot::Error> for Error {
    fn from(error: tidemill_snapshot::Error) -> Self {
        Self::failed(error)
    }
}

impl From<tidemill_storage::Error> for Error {
    fn from(error: tidemill_storage::Error) -> Self {
        Self::failed(error)
    }
}

impl From<tidemill_connectors::Error> for Error {
    fn from(error: tidemill_connectors::Error) -> Self {
        match error {
            tidemill_connectors::Error::OverBudget(cause) => cause.into(),
            tidemill_connectors::Error::Cancelled => Self::Cancelled,
            other => Self::failed(other),
        }
    }
}

impl From<tidemill_sandbox::Error> for Error {
    fn from(error: tidemill_sandbox::Error) -> Self {
        use tidemill_sandbox::Error::*;
        match error {
            Interrupted => Self::Cancelled,
            Import(cause) => cause.downcast().map_or_else(Self::failed, |ours| *ours),
            Failed { operator, .. } | OverBudget { operator, .. } => {
                let (operator, over_budget) =
                    (operator.map(|index| index as usize), matches!(error, OverBudget { .. }));
                Self::Failed { operator, message: error.to_string(), over_budget }
            }
            Stalled { operator, .. } => Self::Failed {
                operator: operator.map(|index| index as usize),
                message: error.to_string(),
                over_budget: false,
            },
            Package(_) | MainTooSlow(_) => Self::failed(error),
        }
    }
}

//! Why a task stops early.

use tidemill_budget::OverBudget;
use tidemill_frame::Malformed;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cancelled")]
    Cancelled,
    #[error("standard output was closed")]
    OutputClosed,
    /// Without an operator, the whole chain is named.
    #[error("{message}")]
    Failed { operator: Option<usize>, message: String },
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn failed(message: impl ToString) -> Self {
        Self::Failed { operator: None, message: message.to_string() }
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
        Self::failed(error)
    }
}

impl From<tidemill_state::Error> for Error {
    fn from(error: tidemill_state::Error) -> Self {
        Self::failed(error)
    }
}

impl From<tidemill_connectors::Error> for Error {
    fn from(error: tidemill_connectors::Error) -> Self {
        match error {
            tidemill_connectors::Error::OutputClosed => Self::OutputClosed,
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
                Self::Failed { operator: operator.map(|index| index as usize), message: error.to_string() }
            }
            Package(_) | MainTooSlow(_) => Self::failed(error),
        }
    }
}

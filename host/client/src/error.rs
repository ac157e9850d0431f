//! What can go wrong.

use std::fmt::{self, Display};

/// What the calls of this crate give.
pub type Result<T> = std::result::Result<T, Error>;

/// Its text names the cause and, where there is one, the remedy.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    sentence: String,
}

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The package, the arguments, the configuration or the snapshot cannot be used.
    Invalid,
    /// The token is missing or wrong, or its tenant lacks a grant or has used up a quota.
    Denied,
    /// There is no such job.
    NotFound,
    /// It cannot be done as things stand, or was tried and has failed.
    Failed,
    /// The JobManager did not answer. What was asked for may have been done all the same.
    Unreachable,
    /// The JobManager's own fault.
    Internal,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, sentence: impl Display) -> Self {
        Self { kind, sentence: format!("{sentence:#}") }
    }

    pub(crate) fn invalid(sentence: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, sentence)
    }

    pub(crate) fn failed(sentence: impl Display) -> Self {
        Self::new(ErrorKind::Failed, sentence)
    }

    pub(crate) fn internal(sentence: impl Display) -> Self {
        Self::new(ErrorKind::Internal, sentence)
    }

    /// By the status that the REST API gives it.
    pub(crate) fn with_status(status: u16, sentence: impl Display) -> Self {
        let kind = match status {
            401 | 403 => ErrorKind::Denied,
            404 => ErrorKind::NotFound,
            409 | 429 => ErrorKind::Failed,
            400..500 => ErrorKind::Invalid,
            502..=504 => ErrorKind::Unreachable,
            _ => ErrorKind::Internal,
        };
        Self::new(kind, sentence)
    }

    pub(crate) fn of_manager(error: tidemill_jobmanager::Error) -> Self {
        Self::with_status(tidemill_jobmanager::rest::status_of(&error), error)
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.sentence)
    }
}

impl std::error::Error for Error {}

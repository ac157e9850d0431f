//! How a call to an outside service goes wrong, and the attempts that are made at one.

use std::time::Duration;

use serde::Serialize;
use tidemill_budget::OverBudget;
use tidemill_graph::plan::Retry;

use crate::{Error, backoffs};

/// As the job sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Failure {
    pub kind: FailureKind,
    /// An HTTP status or an SQLSTATE.
    pub code: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    Timeout,
    /// There is no connection, or it broke.
    Unavailable,
    /// The service answered with an error.
    Refused,
    /// It could not be sent.
    BadRequest,
    /// It is too long, or does not fit the job's type.
    BadAnswer,
}

/// The end of one attempt.
#[derive(Debug)]
pub(crate) enum Fault {
    /// Another attempt would end in the same way.
    Lasting(Failure),
    /// With the least wait that the service asks for.
    Passing(Failure, Duration),
    OverBudget(OverBudget),
}

impl FailureKind {
    pub(crate) fn because(self, message: impl Into<String>) -> Failure {
        Failure { kind: self, code: None, message: message.into() }
    }

    pub(crate) fn fault(self, message: impl Into<String>) -> Fault {
        match self {
            Self::Timeout | Self::Unavailable => Fault::Passing(self.because(message), Duration::ZERO),
            _ => Fault::Lasting(self.because(message)),
        }
    }
}

impl From<OverBudget> for Fault {
    fn from(cause: OverBudget) -> Self {
        Self::OverBudget(cause)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Lasting(failure) | Fault::Passing(failure, _) => Self::Failed(failure.message),
            Fault::OverBudget(cause) => cause.into(),
        }
    }
}

/// How long a service is given.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    pub(crate) timeout: Duration,
    pub(crate) retry: Retry,
}

impl Patience {
    /// Whoever submits a job is waiting for the verdict.
    pub(crate) const AT_SUBMIT: Self =
        Self { timeout: Duration::from_secs(10), retry: Retry { attempts: 3, backoff: 500, max_backoff: 1_000 } };

    pub(crate) fn new(timeout_millis: i64, retry: Retry) -> Self {
        Self { timeout: Duration::from_millis(timeout_millis.unsigned_abs()), retry }
    }

    /// Makes attempts at the service called `name` until one does not end in a passing fault, or none is left.
    pub(crate) async fn persist<T, Attempt: Future<Output = Result<T, Fault>>>(
        self,
        name: &str,
        mut attempt: impl FnMut() -> Attempt,
    ) -> Result<T, Fault> {
        let (mut waits, longest) = (backoffs(self.retry), Duration::from_millis(self.retry.max_backoff.unsigned_abs()));
        loop {
            let late = |_| Err(FailureKind::Timeout.fault(format!("{name} did not answer within {:?}", self.timeout)));
            let (mut failure, asked) = match tokio::time::timeout(self.timeout, attempt()).await.unwrap_or_else(late) {
                Err(Fault::Passing(failure, asked)) => (failure, asked),
                outcome => return outcome,
            };
            let Some(wait) = waits.next() else {
                if self.retry.attempts > 1 {
                    failure.message += &format!(" (the last of {} attempts)", self.retry.attempts);
                }
                return Err(Fault::Lasting(failure));
            };
            tokio::time::sleep(wait.max(asked.min(longest))).await;
        }
    }
}

/// Clients say what they were doing, and leave what happened to the error's sources.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

//! Calls to an outside service, many at once: see docs/lookups.md. Their order is the task loop's concern.

mod answers;
mod caller;

use futures::future::BoxFuture;
use tidemill_budget::{Account, Reservation};
use tidemill_graph::plan;
use tidemill_storage::Storage;

pub use self::answers::{Answers, Outcome};
pub use self::caller::{Call, Caller, CallerCounts};
use crate::Result;
use crate::failure::{FailureKind, Fault, Patience};
use crate::http::Http;
use crate::postgres::Query;
use crate::reactor::Reactor;

const DEFAULT_TIMEOUT_MILLIS: i64 = 10_000;
const DEFAULT_ANSWER_BYTES: u64 = 1 << 20;

pub(crate) trait Service: Send + Sync {
    /// For messages. It holds no password.
    fn name(&self) -> &str;

    fn default_concurrency(&self) -> usize;

    /// Makes one attempt, which may be dropped at any point. `request` is JSON from the guest.
    /// Leaves the answer's JSON in `body`, or nothing if there is no such thing.
    fn call<'a>(&'a self, request: &'a [u8], body: &'a mut Body) -> BoxFuture<'a, std::result::Result<(), Fault>>;

    /// Finds what would fail every call.
    fn check(&self) -> BoxFuture<'_, std::result::Result<(), Fault>> {
        Box::pin(async { Ok(()) })
    }
}

/// Finds what would stop the lookup, before the job reads anything. It blocks.
pub fn check_lookup(spec: &plan::Lookup, storage: &Storage) -> Result<()> {
    Answers::new(&spec.answer)?;
    let service = service(spec, storage)?;
    Ok(Reactor::start("check")?.block_on(Patience::AT_SUBMIT.persist(service.name(), || service.check()))?)
}

fn service(spec: &plan::Lookup, storage: &Storage) -> Result<Box<dyn Service>> {
    Ok(match &spec.service {
        plan::Service::Http { url, format } => Box::new(Http::new(url, *format, storage.grants())?),
        plan::Service::Postgres { database, query } => Box::new(Query::new(database, query, spec, storage)?),
    })
}

pub(crate) fn patience(spec: &plan::Lookup) -> Patience {
    Patience::new(spec.timeout.unwrap_or(DEFAULT_TIMEOUT_MILLIS), spec.retry)
}

pub(crate) fn max_answer_bytes(spec: &plan::Lookup) -> usize {
    spec.max_answer_bytes.unwrap_or(DEFAULT_ANSWER_BYTES) as usize
}

/// An answer's bytes, which are capped, and counted against the slot before they are kept.
pub(crate) struct Body {
    bytes: Vec<u8>,
    limit: usize,
    memory: Reservation,
}

impl Body {
    fn new(limit: usize, memory: &Account) -> Self {
        Self { bytes: Vec::new(), limit, memory: memory.reservation() }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Makes room for `more` bytes.
    pub(crate) fn expect(&mut self, more: usize) -> std::result::Result<(), Fault> {
        let needed = self.bytes.len().saturating_add(more);
        if needed > self.limit {
            let problem = format!("the answer is over {} bytes. Ask for less, or raise the lookup's limit", self.limit);
            return Err(FailureKind::BadAnswer.fault(problem));
        }
        if needed > self.bytes.capacity() {
            let capacity = needed.max(2 * self.bytes.capacity()).min(self.limit);
            self.memory.resize(capacity)?;
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        Ok(())
    }

    pub(crate) fn push(&mut self, more: &[u8]) -> std::result::Result<(), Fault> {
        self.expect(more.len())?;
        self.bytes.extend_from_slice(more);
        Ok(())
    }

    /// For another spelling of the same answer, to which the limit does not apply again.
    pub(crate) fn respell(&mut self, bytes: Vec<u8>) -> std::result::Result<(), Fault> {
        self.memory.resize(bytes.capacity())?;
        self.bytes = bytes;
        Ok(())
    }
}

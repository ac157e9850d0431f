//! Asking an outside service about each record.

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::codec::{flight, stored, trace};
use crate::operators::lookup::Answered;
use crate::runtime::output::{Direct, Output};
use crate::runtime::run_as;
use crate::{Millis, Record, Retry, Stream};

/// A service whose answers have the type `A`, and how it is called. [`Http`](crate::Http) and
/// [`Postgres`](crate::Postgres) make one.
#[must_use]
pub struct Lookup<A, Service> {
    plan: Value,
    answers: PhantomData<fn(Service) -> A>,
}

/// What a service is asked with: a [`Request`](crate::Request) for HTTP, and a tuple of parameters for PostgreSQL.
pub trait RequestTo<Service>: Serialize + sealed::Request {}

pub(crate) mod sealed {
    pub trait Request {}
}

impl<A: Record, Service> Lookup<A, Service> {
    pub(crate) fn new(service: Value) -> Self {
        Self { plan: json!({"service": service}), answers: PhantomData }
    }

    fn with(mut self, option: &str, value: impl Serialize) -> Self {
        self.plan[option] = json!(value);
        self
    }

    /// The most calls that each subtask has under way. By default 64 to HTTP and 8 to PostgreSQL.
    pub fn concurrency(self, calls: u32) -> Self {
        self.with("concurrency", calls)
    }

    /// Lets a record whose answer has come overtake others, but never a watermark.
    pub fn unordered(self) -> Self {
        self.with("ordered", false)
    }

    /// For each attempt. By default 10 seconds.
    pub fn timeout(self, timeout: impl Into<Millis>) -> Self {
        self.with("timeout", timeout.into())
    }

    /// How often a call is tried before the job is told that it has failed.
    pub fn retry(self, retry: Retry) -> Self {
        self.with("retry", retry)
    }

    /// Answers equal requests with one call, for this long after its answer came. Each subtask has its own cache.
    pub fn cache(mut self, ttl: impl Into<Millis>) -> Self {
        self.plan["cache"]["ttl"] = json!(ttl.into());
        self
    }

    /// The most answers in the [`cache`](Self::cache). By default, as many as its share of the slot holds.
    #[track_caller]
    pub fn max_cache_entries(mut self, entries: u32) -> Self {
        assert!(self.plan.get("cache").is_some(), "call `cache` before `max_cache_entries`");
        self.plan["cache"]["max-entries"] = json!(entries);
        self
    }

    /// A longer answer is a failure. By default 1 MiB, and at most 16 MiB.
    pub fn max_answer_bytes(self, bytes: u64) -> Self {
        self.with("max-answer-bytes", bytes)
    }
}

/// Why a lookup has no answer for a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// What went wrong.
    pub kind: FailureKind,
    /// The HTTP status or the SQLSTATE, if the service gave one.
    pub code: Option<String>,
    /// The details, for people.
    pub message: String,
}

/// The kinds of [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FailureKind {
    /// The last attempt took too long.
    Timeout,
    /// There is no connection, or it broke.
    Unavailable,
    /// The service answered with an error.
    Refused,
    /// The request could not be sent.
    BadRequest,
    /// The answer is too long, or does not fit its type.
    BadAnswer,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl<T: Record> Stream<T> {
    /// Asks a service about each record, many at once, and turns the record and its answer into another.
    ///
    /// `request` returns `None` to skip the call. `combine` gets `Ok(None)` then, and when the service has no such thing.
    ///
    /// ```no_run
    /// # use tidemill::{Env, Files, Http, Request};
    /// # fn describe(env: &Env) {
    /// env.read(Files::text("cities.txt"))
    ///     .lookup(
    ///         Http::json::<f64>("https://weather.example/temperature"),
    ///         |city| Some(Request::get().segment(city)),
    ///         |city, degrees| (city, degrees.expect("the weather service answers")),
    ///     )
    ///     .print();
    /// # }
    /// ```
    pub fn lookup<A: Record, Service, R: RequestTo<Service>, U: Record>(
        &self,
        service: Lookup<A, Service>,
        request: impl Fn(&T) -> Option<R> + 'static,
        combine: impl FnMut(T, Result<Option<A>, Failure>) -> U + 'static,
    ) -> Stream<U> {
        let (new, described, mut plan) = (self.job.new_operator(), trace::type_of::<A>(), service.plan);
        plan["type"] = json!(described);
        let (id, request) = (new.site.id, Rc::new(request));
        let inputs = self.edges(
            0,
            None,
            Rc::new(move |output, _| {
                let (request, encoder) = (request.clone(), flight::Encoder::new());
                Direct::new(output, move |record: &T, time, output: &mut Output| {
                    output.push(time, output.clock.get(), |bytes| {
                        run_as(id, || request(record).iter().for_each(|it| stored::encode_json(it, bytes)));
                        bytes.push(b'\n');
                        encoder.encode(record, bytes);
                    });
                })
            }),
        );
        let operator = Answered::new(described, combine, new.outlet.clone());
        new.add("lookup", json!({"lookup": plan}), inputs, operator)
    }
}

//! One subtask's calls, and the cache in front of them.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant};

use futures::FutureExt;
use lru::LruCache;
use tidemill_budget::{Account, Reservation, cpu};
use tidemill_graph::plan;
use tidemill_storage::Storage;

use super::{Body, Service};
use crate::Result;
use crate::failure::{Fault, Patience};
use crate::reactor::Reactor;

/// A call's own bookkeeping, with its entry in the cache or the text of its failure.
const CALL_BYTES: usize = 512;
/// A connection's buffers.
const CONNECTION_BYTES: usize = 32 << 10;

/// Nothing here blocks. Dropping it abandons the calls under way.
pub struct Caller {
    shared: Arc<Shared>,
    concurrency: usize,
    /// What `shared.memory` should stay below.
    share: usize,
    cache: Option<Cache>,
    cache_hits: u64,
    /// For as many connections as have been in use at once, since they are kept. They are outside the share.
    connections: Reservation,
    reactor: Reactor,
}

struct Shared {
    service: Box<dyn Service>,
    patience: Patience,
    max_answer_bytes: usize,
    memory: Account,
    waker: Waker,
    under_way: AtomicUsize,
    /// The most memory that an answer has taken, or 0 before the first.
    largest: AtomicUsize,
    calls: AtomicU64,
    attempts: AtomicU64,
}

/// It holds calls that are under way too, so that records with the same request share one.
struct Cache {
    calls: LruCache<Arc<[u8]>, Arc<Call>>,
    ttl: Duration,
    max_entries: usize,
}

pub struct Call {
    /// `None` if the call panicked.
    pub(super) end: OnceLock<(Option<std::result::Result<Body, Fault>>, Instant)>,
    /// Whether its answer turned out not to fit the job's type.
    pub(super) spoiled: AtomicBool,
    _memory: Reservation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallerCounts {
    pub calls: u64,
    pub retries: u64,
    pub cache_hits: u64,
}

impl Call {
    pub fn has_ended(&self) -> bool {
        self.end.get().is_some()
    }

    fn can_be_shared(&self, ttl: Duration) -> bool {
        let is_fresh = |(end, at): &(_, Instant)| matches!(end, Some(Ok(_))) && at.elapsed() < ttl;
        self.end.get().is_none_or(is_fresh) && !self.spoiled.load(Relaxed)
    }
}

impl Caller {
    /// It makes room in `memory`, which others may use too, when that passes `share` bytes.
    /// `waker` is woken whenever a call ends.
    pub fn open(spec: &plan::Lookup, storage: &Storage, memory: &Account, share: usize, waker: Waker) -> Result<Self> {
        let service = super::service(spec, storage)?;
        let cache = spec.cache.map(|cache| Cache {
            calls: LruCache::unbounded(),
            ttl: Duration::from_millis(cache.ttl.unsigned_abs()),
            max_entries: cache.max_entries.map_or(usize::MAX, |entries| entries as usize),
        });
        Ok(Self {
            concurrency: spec.concurrency.map_or(service.default_concurrency(), |calls| calls as usize),
            shared: Arc::new(Shared {
                service,
                patience: super::patience(spec),
                max_answer_bytes: super::max_answer_bytes(spec),
                memory: memory.clone(),
                waker,
                under_way: AtomicUsize::new(0),
                largest: AtomicUsize::new(0),
                calls: AtomicU64::new(0),
                attempts: AtomicU64::new(0),
            }),
            share,
            cache,
            cache_hits: 0,
            connections: memory.budget().account("the connections of a lookup").reservation(),
            reactor: Reactor::start("lookup")?,
        })
    }

    pub fn concurrency(&self) -> usize {
        self.concurrency
    }

    /// Whether another call can start, if each that is under way brings an answer as large as any so far.
    /// The cache gives way, but those answers get only half of the share.
    pub fn make_room(&mut self) -> bool {
        let under_way = self.shared.under_way.load(Acquire);
        let largest = Some(self.shared.largest.load(Relaxed)).filter(|&bytes| bytes > 0);
        let expected = under_way * largest.unwrap_or(self.shared.max_answer_bytes);
        if under_way >= self.concurrency || expected > self.share / 2 {
            return false;
        }
        while self.shared.memory.used() + expected > self.share {
            if self.cache.as_mut().and_then(|cache| cache.calls.pop_lru()).is_none() {
                return false;
            }
        }
        true
    }

    /// Starts a call, unless the cache has one for this request.
    pub fn ask(&mut self, request: &[u8]) -> Result<Arc<Call>> {
        if let Some(cache) = &mut self.cache
            && let Some(call) = cache.calls.get(request).filter(|call| call.can_be_shared(cache.ttl))
        {
            self.cache_hits += 1;
            return Ok(call.clone());
        }
        let memory = self.shared.memory.reserve(CALL_BYTES + request.len())?;
        let call = Arc::new(Call { end: OnceLock::new(), spoiled: AtomicBool::new(false), _memory: memory });
        let request = Arc::<[u8]>::from(request);
        if let Some(cache) = &mut self.cache {
            cache.calls.put(request.clone(), call.clone());
            if cache.calls.len() > cache.max_entries {
                cache.calls.pop_lru();
            }
        }
        let connections = self.shared.under_way.fetch_add(1, Relaxed) + 1;
        self.connections.resize(self.connections.bytes().max(connections * CONNECTION_BYTES))?;
        self.reactor.spawn(self.shared.clone().run(request, call.clone()));
        Ok(call)
    }

    pub fn counts(&self) -> CallerCounts {
        let (attempts, calls) = (self.shared.attempts.load(Relaxed), self.shared.calls.load(Relaxed));
        CallerCounts { calls, retries: attempts.saturating_sub(calls), cache_hits: self.cache_hits }
    }
}

impl Shared {
    async fn run(self: Arc<Self>, request: Arc<[u8]>, call: Arc<Call>) {
        self.calls.fetch_add(1, Relaxed);
        let attempts = self.patience.persist(self.service.name(), || self.attempt(&request));
        let end = AssertUnwindSafe(attempts).catch_unwind().await.ok();
        if let Some(Ok(body)) = &end {
            self.largest.fetch_max(body.memory.bytes().max(1), Relaxed);
        }
        call.end.get_or_init(|| (end, Instant::now()));
        drop(call);
        self.under_way.fetch_sub(1, Release);
        self.waker.wake_by_ref();
    }

    async fn attempt(&self, request: &[u8]) -> std::result::Result<Body, Fault> {
        // A thread that always has work never parks, which is where it would otherwise wait for its turn.
        cpu::take_turn();
        self.attempts.fetch_add(1, Relaxed);
        let mut body = Body::new(self.max_answer_bytes, &self.memory);
        self.service.call(request, &mut body).await?;
        Ok(body)
    }
}

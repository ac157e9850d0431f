//! What each tenant's jobs have used. It is added up as they run, so it outlasts their restarts and their records.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidemill_protocol::{JobId, Metrics};

use crate::data::{DataDir, Documents};
use crate::{Error, JobHandle};

const DOCUMENT: &str = "totals";
/// The most that a crash loses.
const SAVE_INTERVAL: Duration = Duration::from_secs(10);

/// This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct Totals {
    pub tenant: Option<String>,
    pub cpu_micros: u64,
    pub memory_byte_seconds: f64,
    pub peak_memory_bytes: u64,
    pub bytes_read: u64,
    pub bytes_exchanged: u64,
    pub bytes_written: u64,
}

pub struct Ledger {
    documents: Documents,
    books: Mutex<Books>,
}

struct Books {
    totals: BTreeMap<Option<String>, Totals>,
    /// How much of each job's counters is in the totals. A job may take the id of one that has ended.
    counted: HashMap<(JobId, i64), [u64; 4]>,
    updated: Instant,
    saved: (Instant, Vec<Totals>),
}

impl Ledger {
    /// Blocks.
    pub fn open(data: Option<&DataDir>) -> Result<Self, Error> {
        let documents = Documents::new(data, "usage");
        let saved = documents.all::<Vec<Totals>>()?.0.concat();
        let (totals, now) = (saved.iter().map(|it| (it.tenant.clone(), it.clone())).collect(), Instant::now());
        Ok(Self {
            documents,
            books: Mutex::new(Books { totals, counted: HashMap::new(), updated: now, saved: (now, saved) }),
        })
    }

    /// Takes in what the manager's jobs have done since the last time, and returns the totals. Blocks.
    pub fn update(&self, jobs: impl FnOnce() -> Vec<JobHandle>, save_now: bool) -> Vec<Totals> {
        let books = &mut *self.books.lock();
        let seconds = std::mem::replace(&mut books.updated, Instant::now()).elapsed().as_secs_f64();
        let (before, mut memory) = (std::mem::take(&mut books.counted), BTreeMap::<_, u64>::new());
        for job in jobs() {
            let (report, key, tenant) = (job.report(), (job.id(), job.submitted()), job.tenant());
            let all: Metrics = [report.earlier, report.metrics].into_iter().sum();
            let totals = books
                .totals
                .entry(tenant.clone())
                .or_insert_with(|| Totals { tenant: tenant.clone(), ..Totals::default() });
            let pairs = [
                (&mut totals.cpu_micros, all.cpu_micros),
                (&mut totals.bytes_read, all.input_bytes_read),
                (&mut totals.bytes_exchanged, all.bytes_out),
                (&mut totals.bytes_written, all.bytes_written),
            ];
            let mut counted = before.get(&key).copied().unwrap_or_default();
            for ((total, now), counted) in pairs.into_iter().zip(&mut counted) {
                *total = total.saturating_add(now.saturating_sub(*counted));
                *counted = now.max(*counted);
            }
            books.counted.insert(key, counted);
            *memory.entry(tenant).or_default() += if report.has_ended() { 0 } else { report.metrics.memory_bytes };
        }
        for (tenant, totals) in &mut books.totals {
            let bytes = memory.get(tenant).copied().unwrap_or(0);
            totals.memory_byte_seconds += bytes as f64 * seconds;
            totals.peak_memory_bytes = totals.peak_memory_bytes.max(bytes);
        }

        let totals: Vec<_> = books.totals.values().cloned().collect();
        if (save_now || books.saved.0.elapsed() >= SAVE_INTERVAL) && totals != books.saved.1 {
            books.saved.0 = Instant::now();
            match self.documents.put(DOCUMENT, &totals) {
                Ok(()) => books.saved.1.clone_from(&totals),
                Err(error) => tracing::warn!("could not record what the tenants have used: {error}"),
            }
        }
        totals
    }
}

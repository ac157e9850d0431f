//! Runs a job's `main` on the JobManager, where it has no slot, under limits of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tidemill_budget::{Budget, cpu};

use crate::{Console, Error, Guest, Interrupt, Package, Planned, Stream};

pub(crate) const AT_ONCE: usize = 4;
const TIME: Duration = Duration::from_secs(10);
const MEMORY: usize = 256 << 20;
const PRINTED: usize = 256 << 10;

impl Package {
    /// Runs the job's `main` in an instance of its own. Blocks.
    pub fn plan(&self, args: &[String], console: Console) -> Result<Planned, Error> {
        let sandbox = &self.0.sandbox.0;
        let _place = futures::executor::block_on(sandbox.mains.acquire());
        let (memory, time) = (Budget::new(MEMORY).account("the job's main"), TIME.min(sandbox.limits.call_timeout));
        let planned = cpu::run(&sandbox.scheduler.share(0), &cpu::Meter::default(), || {
            Guest::start(self, &memory, capped(console), Interrupt::default(), time)?.plan(args)
        });
        planned.map_err(|error| match error {
            Error::Stalled { .. } => Error::MainTooSlow(time),
            Error::OverBudget { operator, .. } => {
                let mib = MEMORY >> 20;
                let message = format!("the job's main needs over {mib} MiB. Read large data through a source instead");
                Error::Failed { operator, message }
            }
            other => other,
        })
    }
}

fn capped(console: Console) -> Console {
    let printed = AtomicUsize::new(0);
    Arc::new(move |stream, lines| {
        let before = printed.fetch_add(lines.len(), Relaxed);
        if before + lines.len() <= PRINTED {
            console(stream, lines);
        } else if before <= PRINTED {
            let note = format!("The job's main printed over {} KiB. The rest is left out\n", PRINTED >> 10);
            console(Stream::Stderr, note.as_bytes());
        }
    })
}

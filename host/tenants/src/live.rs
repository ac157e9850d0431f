//! The file as a running server sees it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use crate::{Tenants, read};

/// Longer than an editor takes to write a file, and than a tick of the clock that stamps it.
const SETTLING: Duration = Duration::from_secs(2);

pub struct LiveTenants {
    path: PathBuf,
    state: Mutex<State>,
}

struct State {
    good: Arc<Tenants>,
    stamp: Option<Stamp>,
    changed: Instant,
    /// Whether the file has been read since it had time to settle.
    is_settled: bool,
    problem: Option<String>,
}

type Stamp = (u64, u64, i64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()))
}

impl LiveTenants {
    pub fn open(path: &Path) -> Result<Self> {
        let (stamp, good) = (stamp(path), Arc::new(read(path)?));
        if path.metadata().is_ok_and(|it| it.mode() & 0o006 != 0) {
            tracing::warn!("every user of this machine has access to {}. Run chmod 600 on it", path.display());
        }
        let state = State { good, stamp, changed: Instant::now(), is_settled: false, problem: None };
        Ok(Self { path: path.into(), state: Mutex::new(state) })
    }

    /// The last good contents. It looks at the file each time, so a token is refused from the moment it is revoked.
    pub fn current(&self) -> Arc<Tenants> {
        let (mut state, stamp) = (self.state.lock(), stamp(&self.path));
        if state.stamp != stamp {
            (state.stamp, state.changed, state.is_settled) = (stamp, Instant::now(), false);
        }
        if !state.is_settled {
            state.is_settled = state.changed.elapsed() >= SETTLING;
            self.reload(&mut state);
        }
        state.good.clone()
    }

    /// `None` just after a change. The first half of a file may be valid, and no job should be ended on its word.
    pub fn settled(&self) -> Option<Arc<Tenants>> {
        self.current();
        let state = self.state.lock();
        (state.is_settled && state.problem.is_none()).then(|| state.good.clone())
    }

    fn reload(&self, state: &mut State) {
        match read(&self.path) {
            Ok(tenants) => {
                if state.problem.take().is_some() || tenants != *state.good {
                    tracing::info!("reloaded the tenants file {}", self.path.display());
                    state.good = Arc::new(tenants);
                }
            }
            Err(error) => {
                let problem = format!("{error:#}");
                if state.problem.as_ref() != Some(&problem) {
                    tracing::error!("{problem}. Its last good contents stay in force");
                }
                state.problem = Some(problem);
            }
        }
    }
}

//! A thread for one subtask's connections. So a job's traffic never delays the process's heartbeats, and the CPU that it
//! takes is its slot's.

use std::ops::Deref;
use std::thread;

use tidemill_budget::cpu;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::{Error, Result};

/// They only resolve names.
const BLOCKING_THREADS: usize = 4;

/// Dropping it ends all its work and closes its connections, without waiting for either.
pub(crate) struct Reactor {
    handle: Handle,
    _in_use: oneshot::Sender<()>,
}

impl Reactor {
    pub(crate) fn start(name: &str) -> Result<Self> {
        let refused = |error| Error::Failed(format!("cannot start a thread: {error}"));
        let mut builder = Builder::new_current_thread();
        builder.on_thread_park(cpu::stand_aside).on_thread_unpark(cpu::take_turn);
        let runtime = builder.max_blocking_threads(BLOCKING_THREADS).enable_all().build().map_err(refused)?;
        let (handle, (in_use, dropped)) = (runtime.handle().clone(), oneshot::channel());
        let drive = move || {
            _ = runtime.block_on(dropped);
            runtime.shutdown_background();
        };
        thread::Builder::new().name(name.into()).spawn(cpu::inherit(drive)).map_err(refused)?;
        Ok(Self { handle, _in_use: in_use })
    }
}

impl Deref for Reactor {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

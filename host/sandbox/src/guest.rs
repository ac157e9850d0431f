//! One instance of a job, and the calls into and out of it.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tidemill_budget::{Account, Reservation, cpu};
use wasmtime::component::WasmList;
use wasmtime::{Store, UpdateDeadline, WasmBacktrace, format_err};
use wasmtime_wasi::{ResourceTable, WasiCtx, WasiCtxView, WasiView};

use crate::bindings::Job;
use crate::bindings::exports::tidemill::job::guest::Refusal;
use crate::console::Lines;
use crate::engine::GUEST_STACK;
use crate::imports::{ImportResult, Imports, MAX_FRAME};
use crate::limits::Limiter;
use crate::verdict::{describe, shortened, with_panic_stack};
use crate::watchdog::Watchdog;
use crate::{Console, Error, Interrupt, Package, Profiler, Stream};

const MAX_HANDLES: usize = 1024;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// What `main` gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Planned {
    /// The plan document.
    Plan(String),
    /// The text that the arguments asked for.
    Help(String),
}

/// After an error it can only be dropped.
pub struct Guest {
    store: Store<HostState>,
    job: Job,
    package: Package,
    watchdog: Arc<Watchdog>,
    printed: [Lines; 2],
    _structures: Reservation,
}

impl Guest {
    /// The guest gets clocks, random numbers and `console`, but no files, network or environment.
    pub fn new(package: &Package, memory: &Account, console: Console, interrupt: Interrupt) -> Result<Self, Error> {
        Self::start(package, memory, console, interrupt, package.0.sandbox.0.limits.call_timeout)
    }

    pub(crate) fn start(
        package: &Package,
        memory: &Account,
        console: Console,
        interrupt: Interrupt,
        call_timeout: Duration,
    ) -> Result<Self, Error> {
        let structures = memory.reserve(package.0.structures.saturating_add(GUEST_STACK));
        let structures = structures.map_err(|cause| Error::OverBudget { operator: None, cause })?;
        let printed = [Lines::new(Stream::Stdout, console.clone()), Lines::new(Stream::Stderr, console)];
        let wasi = WasiCtx::builder()
            .stdout(printed[0].clone())
            .stderr(printed[1].clone())
            .allow_tcp(false)
            .allow_udp(false)
            .max_random_size(MAX_RANDOM_BYTES)
            .build();
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_HANDLES);
        let (limiter, files) = (Limiter::new(memory), package.0.files.clone());
        let watchdog = Arc::new(Watchdog::new(call_timeout, interrupt));
        let state = HostState {
            wasi,
            handles,
            limiter,
            files,
            frames: memory.clone(),
            watchdog: watchdog.clone(),
            whereabouts: None,
            imports: None,
            failure: None,
            profiler: Profiler::default(),
            epochs: package.0.sandbox.0.epochs.clone(),
            entered: 0,
        };

        let mut store = Store::new(package.0.job.engine(), state);
        store.limiter(|state| &mut state.limiter);
        // A frame in its string form can take twice its size.
        store.set_hostcall_fuel(2 * MAX_FRAME);
        store.set_max_component_handles(MAX_HANDLES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| {
            // An epoch that ended while the host was at work says nothing of where the guest spends its time.
            if store.data().entered != store.data().epochs.load(Relaxed) {
                store.data().profiler.sample(|| WasmBacktrace::capture(&store));
            }
            cpu::take_turn();
            let state = store.data_mut();
            let goes_on = !state.limiter.grace_has_run_out() && state.watchdog.may_go_on(Duration::ZERO);
            Ok(if goes_on { UpdateDeadline::Continue(1) } else { UpdateDeadline::Interrupt })
        });
        let outcome = drive(package, &watchdog, package.0.job.instantiate_async(&mut store));
        let job = verdict(&mut store, outcome)?;
        Ok(Self { store, job, package: package.clone(), watchdog, printed, _structures: structures })
    }

    pub fn profile_with(&mut self, profiler: Profiler) {
        self.store.data_mut().profiler = profiler;
    }

    pub(crate) fn plan(&mut self, args: &[String]) -> Result<Planned, Error> {
        let call = self.job.tidemill_job_guest().call_plan(&mut self.store, args);
        let outcome = drive(&self.package, &self.watchdog, call);
        match verdict(&mut self.store, outcome)? {
            Ok(plan) => Ok(Planned::Plan(plan)),
            Err(Refusal::Help(text)) => Ok(Planned::Help(shortened(&text))),
            Err(Refusal::Error(message)) => Err(Error::Failed { operator: None, message: shortened(&message) }),
        }
    }

    /// Runs `main` again to rebuild its functions, then joins up those of `task`.
    pub fn open(&mut self, args: &[String], plan: &str, task: &str) -> Result<(), Error> {
        // What `main` prints was shown when it first ran.
        self.printed.iter().for_each(|lines| lines.mute(true));
        if !matches!(self.plan(args)?, Planned::Plan(again) if again == plan) {
            let message = "the job's main gave a different plan when it was run again. It runs once in every task, so \
                           it must depend only on its arguments: not on the time, random numbers or the order of a \
                           hash map";
            return Err(Error::Failed { operator: None, message: message.into() });
        }
        self.printed.iter().for_each(|lines| lines.mute(false));
        let call = self.job.tidemill_job_guest().call_open(&mut self.store, task);
        let outcome = drive(&self.package, &self.watchdog, call);
        verdict(&mut self.store, outcome)
    }

    /// Returns the bytes that the guest says its live values take.
    #[expect(unsafe_code)]
    pub fn process(&mut self, operator: u32, frame: &[u8], imports: &mut dyn Imports) -> Result<u64, Error> {
        // SAFETY: this only erases a lifetime, since a store's data must be 'static. The pointer is followed by imports
        // alone, and those run only inside `drive`. `Lending` removes it before this returns or unwinds.
        let imports = unsafe { std::mem::transmute::<NonNull<dyn Imports + '_>, NonNull<dyn Imports>>(imports.into()) };
        let lending = Lending::new(&mut self.store, imports);
        let call = self.job.tidemill_job_guest().call_process(&mut *lending.0, operator, frame);
        let outcome = drive(&self.package, &self.watchdog, call);
        verdict(lending.0, outcome)
    }
}

fn drive<T>(package: &Package, watchdog: &Watchdog, call: impl Future<Output = T>) -> Option<T> {
    let _timers = package.0.sandbox.0.runtime.enter();
    watchdog.drive(call)
}

/// Picks the truest cause: a trap is often only the effect of a refusal by the host.
fn verdict<T>(store: &mut Store<HostState>, outcome: Option<wasmtime::Result<T>>) -> Result<T, Error> {
    let failure = store.data_mut().failure.take();
    let (state, store) = (store.data(), &*store);
    let running = || {
        let word = state.whereabouts.as_ref()?.as_le_slice(store).first()?;
        Some(u32::from_le(*word)).filter(|&operator| operator != u32::MAX)
    };
    match (state.limiter.refused.clone(), failure, state.watchdog.overdue(), outcome) {
        (Some(cause), Some(Error::Failed { operator, .. }), ..) => Err(Error::OverBudget { operator, cause }),
        (Some(cause), ..) => Err(Error::OverBudget { operator: running(), cause }),
        (None, _, Some(stall), _) => {
            let (asleep, limit) = (stall.slept > stall.computed, state.watchdog.limit);
            Err(Error::Stalled { operator: running(), asleep, limit })
        }
        (None, _, None, None) => Err(Error::Interrupted),
        (None, Some(Error::Failed { operator, message }), _, Some(Err(trap))) => {
            Err(Error::Failed { operator, message: with_panic_stack(message, &trap) })
        }
        (None, Some(failure), ..) => Err(failure),
        (None, None, None, Some(result)) => {
            result.map_err(|trap| Error::Failed { operator: running(), message: describe(&trap) })
        }
    }
}

struct Lent(NonNull<dyn Imports>);

// SAFETY: it stands for a `&mut dyn Imports`, and `Imports` is `Send`.
#[expect(unsafe_code)]
unsafe impl Send for Lent {}

/// Keeps the imports in the store for just as long as it lives.
struct Lending<'a>(&'a mut Store<HostState>);

impl<'a> Lending<'a> {
    fn new(store: &'a mut Store<HostState>, imports: NonNull<dyn Imports>) -> Self {
        store.data_mut().imports = Some(Lent(imports));
        store.data_mut().enter_guest();
        Self(store)
    }
}

impl Drop for Lending<'_> {
    fn drop(&mut self) {
        self.0.data_mut().imports = None;
    }
}

pub(crate) struct HostState {
    wasi: WasiCtx,
    handles: ResourceTable,
    pub(crate) limiter: Limiter,
    pub(crate) files: Arc<[u8]>,
    /// For the host's copy of what the guest sends.
    pub(crate) frames: Account,
    pub(crate) watchdog: Arc<Watchdog>,
    /// Where the guest keeps the number of the operator that is running.
    pub(crate) whereabouts: Option<WasmList<u32>>,
    imports: Option<Lent>,
    /// Why an import made the guest trap.
    failure: Option<Error>,
    profiler: Profiler,
    epochs: Arc<AtomicU64>,
    /// The epoch in which the host last called the guest, or returned to it.
    entered: u64,
}

impl HostState {
    fn enter_guest(&mut self) {
        self.entered = self.epochs.load(Relaxed);
    }

    /// Is called only by an import, and those do not nest.
    #[expect(unsafe_code)]
    #[inline]
    pub(crate) fn serve<T>(&self, call: impl FnOnce(&mut dyn Imports) -> ImportResult<T>) -> Result<T, Error> {
        let outcome = match &self.imports {
            // SAFETY: a `Lending` is alive, so `Guest::process` holds the only borrow of what this points to.
            Some(Lent(imports)) => call(unsafe { &mut *imports.as_ptr() }),
            None => Err("the job's SDK called the host outside `process`".into()),
        };
        outcome.map_err(Error::Import)
    }

    /// Goes back to the guest with what an import gave, or makes it trap.
    #[inline]
    pub(crate) fn resume<T>(&mut self, outcome: Result<T, Error>) -> wasmtime::Result<T> {
        self.enter_guest();
        outcome.map_err(|failure| {
            self.failure = Some(failure);
            format_err!("the host ended the guest")
        })
    }
}

impl WasiView for HostState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles }
    }
}

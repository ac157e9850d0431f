//! One instance of a job, and the calls into and out of it.

use std::future::poll_fn;
use std::pin::pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Poll;

use futures::task::AtomicWaker;
use tidemill_budget::Account;
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace, format_err};
use wasmtime_wasi::{I32Exit, ResourceTable, WasiCtx, WasiCtxView, WasiView};

use crate::bindings::Job;
use crate::bindings::exports::tidemill::job::guest::Refusal;
use crate::bindings::tidemill::job::host::{Host, Payload};
use crate::console::Lines;
use crate::limits::Limiter;
use crate::{Console, Error, Package, Stream};

const MAX_FRAME: usize = 32 << 20;
const MAX_MESSAGE: usize = 16 << 10;
const MAX_WASI_HANDLES: usize = 4096;
const MAX_RANDOM_BYTES: u64 = 1 << 20;
const FRAMES_SHOWN: usize = 8;

pub type ImportResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The `host` interface of the WIT. An error ends the guest, and comes back as [`Error::Import`].
pub trait Imports: Send {
    fn emit(&mut self, output: u32, frame: &[u8]) -> ImportResult<()>;
    fn report(&mut self, frame: &[u8]) -> ImportResult<()>;
    fn get(&mut self, cell: u32, state: u8, key: &[u8], now: i64) -> ImportResult<Option<Vec<u8>>>;
    fn scan(&mut self, scan: Scan<'_>) -> ImportResult<Vec<u8>>;
    fn more_rows(&mut self) -> ImportResult<Vec<u8>>;
}

#[derive(Clone, Copy, Debug)]
pub struct Scan<'a> {
    pub cell: u32,
    pub state: u8,
    pub range: &'a [u8],
    pub reverse: bool,
    pub limit: u32,
    pub now: i64,
}

/// What `main` gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Planned {
    /// The plan document.
    Plan(String),
    /// The text that the arguments asked for.
    Help(String),
}

/// Stops a guest from another thread, whether it computes or sleeps. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<(AtomicBool, AtomicWaker)>);

impl Interrupt {
    pub fn raise(&self) {
        self.0.0.store(true, SeqCst);
        self.0.1.wake();
    }

    pub fn is_raised(&self) -> bool {
        self.0.0.load(SeqCst)
    }
}

/// After an error it can only be dropped.
pub struct Guest {
    store: Store<HostState>,
    job: Job,
    package: Package,
    interrupt: Interrupt,
    printed: [Lines; 2],
}

impl Guest {
    /// The guest gets clocks, random numbers and `console`, but no files, network or environment.
    pub fn new(package: &Package, memory: &Account, console: Console, interrupt: Interrupt) -> Result<Self, Error> {
        let printed = [Lines::new(Stream::Stdout, console.clone()), Lines::new(Stream::Stderr, console)];
        let wasi = WasiCtx::builder()
            .stdout(printed[0].clone())
            .stderr(printed[1].clone())
            .allow_tcp(false)
            .allow_udp(false)
            .max_random_size(MAX_RANDOM_BYTES)
            .build();
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_WASI_HANDLES);
        let (limiter, files) = (Limiter::new(memory), package.0.files.clone());
        let state = HostState { wasi, handles, limiter, files, imports: None, failure: None };

        let mut store = Store::new(package.0.job.engine(), state);
        store.limiter(|state| &mut state.limiter);
        // A frame in its string form can take twice its size.
        store.set_hostcall_fuel(2 * MAX_FRAME);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback({
            let interrupt = interrupt.clone();
            move |mut store| {
                let lingers = store.data_mut().limiter.grace_has_run_out();
                Ok(if interrupt.is_raised() || lingers {
                    UpdateDeadline::Interrupt
                } else {
                    UpdateDeadline::Continue(1)
                })
            }
        });
        let outcome = drive(package, &interrupt, package.0.job.instantiate_async(&mut store));
        let job = store.data_mut().verdict(outcome)?;
        Ok(Self { store, job, package: package.clone(), interrupt, printed })
    }

    pub(crate) fn plan(&mut self, args: &[String]) -> Result<Planned, Error> {
        let call = self.job.tidemill_job_guest().call_plan(&mut self.store, args);
        let outcome = drive(&self.package, &self.interrupt, call);
        match self.store.data_mut().verdict(outcome)? {
            Ok(plan) => Ok(Planned::Plan(plan)),
            Err(Refusal::Help(text)) => Ok(Planned::Help(text)),
            Err(Refusal::Error(message)) => Err(Error::Failed { operator: None, message: shortened(message) }),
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
        let outcome = drive(&self.package, &self.interrupt, call);
        self.store.data_mut().verdict(outcome)
    }

    /// Returns the bytes that the guest says its live values take.
    #[expect(unsafe_code)]
    pub fn process(&mut self, operator: u32, frame: &[u8], imports: &mut dyn Imports) -> Result<u64, Error> {
        // SAFETY: this only erases a lifetime, since a store's data must be 'static. The pointer is followed by imports
        // alone, and those run only inside `drive`. `Lending` removes it before this returns or unwinds.
        let imports = unsafe { std::mem::transmute::<NonNull<dyn Imports + '_>, NonNull<dyn Imports>>(imports.into()) };
        let lending = Lending::new(&mut self.store, imports);
        let call = self.job.tidemill_job_guest().call_process(&mut *lending.0, operator, frame);
        let outcome = drive(&self.package, &self.interrupt, call);
        lending.0.data_mut().verdict(outcome)
    }
}

/// Runs a call on this thread until it ends or is interrupted.
fn drive<T>(
    package: &Package,
    interrupt: &Interrupt,
    call: impl Future<Output = wasmtime::Result<T>>,
) -> Option<wasmtime::Result<T>> {
    let _timers = package.0.runtime.enter();
    let mut call = pin!(call);
    let outcome = futures::executor::block_on(poll_fn(|context| {
        interrupt.0.1.register(context.waker());
        if interrupt.is_raised() { Poll::Ready(None) } else { call.as_mut().poll(context).map(Some) }
    }));
    outcome.filter(|_| !interrupt.is_raised())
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
    limiter: Limiter,
    files: Arc<[u8]>,
    imports: Option<Lent>,
    /// Why an import made the guest trap.
    failure: Option<Error>,
}

impl HostState {
    #[expect(unsafe_code)]
    fn import<T>(&mut self, call: impl FnOnce(&mut dyn Imports) -> ImportResult<T>) -> wasmtime::Result<T> {
        let result = match &mut self.imports {
            // SAFETY: a `Lending` is alive, so `Guest::process` holds the only borrow of what this points to.
            Some(lent) => call(unsafe { lent.0.as_mut() }),
            None => Err("the job's SDK called the host outside `process`".into()),
        };
        result.map_err(|error| self.trap(Error::Import(error)))
    }

    fn trap(&mut self, failure: Error) -> wasmtime::Error {
        self.failure = Some(failure);
        format_err!("the host ended the guest")
    }

    /// Picks the truest cause: a trap is often only the effect of a refusal by the host.
    fn verdict<T>(&mut self, outcome: Option<wasmtime::Result<T>>) -> Result<T, Error> {
        match (self.limiter.refused.clone(), self.failure.take(), outcome) {
            (Some(cause), Some(Error::Failed { operator, .. }), _) => Err(Error::OverBudget { operator, cause }),
            (Some(cause), ..) => Err(Error::OverBudget { operator: None, cause }),
            (None, _, None) => Err(Error::Interrupted),
            (None, Some(failure), _) => Err(failure),
            (None, None, Some(result)) => {
                result.map_err(|trap| Error::Failed { operator: None, message: shortened(describe(&trap)) })
            }
        }
    }
}

fn describe(error: &wasmtime::Error) -> String {
    if let Some(I32Exit(status)) = error.downcast_ref() {
        return format!("the job's code called exit({status}). Return or raise an error instead");
    }
    let mut text = match error.downcast_ref() {
        Some(Trap::StackOverflow) => "the job's code overflowed its stack. Look for recursion without end".into(),
        _ => format!("the job's code crashed: {}", error.root_cause()),
    };
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    for name in frames.iter().filter_map(|frame| frame.func_name()).take(FRAMES_SHOWN) {
        text += &format!("\n  in {:#}", rustc_demangle::demangle(name));
    }
    text
}

fn shortened(mut message: String) -> String {
    message.truncate(message.floor_char_boundary(MAX_MESSAGE));
    message
}

fn bytes(payload: Payload) -> ImportResult<Vec<u8>> {
    let bytes = match payload {
        Payload::Bytes(bytes) => bytes,
        Payload::Latin1(text) if encoding_rs::mem::is_str_latin1(&text) => {
            encoding_rs::mem::encode_latin1_lossy(&text).into_owned()
        }
        Payload::Latin1(_) => return Err("the job's SDK sent a latin1 payload with a code point over 255".into()),
    };
    if bytes.len() > MAX_FRAME {
        return Err(format!("a record or a stored value is over the limit of {} MiB. Split it", MAX_FRAME >> 20).into());
    }
    Ok(bytes)
}

impl Host for HostState {
    fn emit(&mut self, output: u32, frame: Payload) -> wasmtime::Result<()> {
        self.import(|host| host.emit(output, &bytes(frame)?))
    }

    fn report(&mut self, frame: Payload) -> wasmtime::Result<()> {
        self.import(|host| host.report(&bytes(frame)?))
    }

    fn get(&mut self, cell: u32, state: u8, key: Payload, now: i64) -> wasmtime::Result<Option<Vec<u8>>> {
        self.import(|host| host.get(cell, state, &bytes(key)?, now))
    }

    fn scan(
        &mut self,
        cell: u32,
        state: u8,
        range: Payload,
        reverse: bool,
        limit: u32,
        now: i64,
    ) -> wasmtime::Result<Vec<u8>> {
        self.import(|host| host.scan(Scan { cell, state, range: &bytes(range)?, reverse, limit, now }))
    }

    fn more_rows(&mut self) -> wasmtime::Result<Vec<u8>> {
        self.import(|host| host.more_rows())
    }

    fn files(&mut self) -> wasmtime::Result<Vec<u8>> {
        Ok(self.files.to_vec())
    }

    fn fail(&mut self, operator: Option<u32>, message: String) -> wasmtime::Result<()> {
        Err(self.trap(Error::Failed { operator, message: shortened(message) }))
    }
}

impl WasiView for HostState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles }
    }
}

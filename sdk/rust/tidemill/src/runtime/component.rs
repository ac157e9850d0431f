//! The component's exports and imports.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::panic::PanicHookInfo;

use bindings::exports::tidemill::job::guest::{self, Guest};

use super::task::Task;
use super::{RUNNING, fail, live_bytes};
use crate::Env;
use crate::entry::{Main, Refusal};

#[allow(clippy::undocumented_unsafe_blocks)]
mod bindings {
    use super::Component;

    wit_bindgen::generate!({
        path: "../../../wit",
        inline: "package tidemill:rust; world job { include tidemill:job/job@1.0.0; import tidemill:job/whereabouts@1.0.0; }",
        world: "tidemill:rust/job",
        generate_all,
    });
    export!(Component);
}

// SAFETY: `#[tidemill::main]` defines this static, with this type.
unsafe extern "Rust" {
    safe static __TIDEMILL_MAIN: Main;
}

thread_local! {
    static PLANNED: RefCell<Option<Env>> = const { RefCell::new(None) };
    static TASK: RefCell<Option<Task>> = const { RefCell::new(None) };
}

struct Component;

impl Guest for Component {
    fn plan(args: Vec<String>) -> Result<String, guest::Refusal> {
        std::panic::set_hook(Box::new(fail_with_panic));
        let env = Env::new();
        __TIDEMILL_MAIN(&env, args).map_err(|refusal| match refusal {
            Refusal::Help(text) => guest::Refusal::Help(text),
            Refusal::Error(text) => guest::Refusal::Error(text),
        })?;
        let plan = env.plan();
        PLANNED.set(Some(env));
        Ok(plan)
    }

    fn open(task: String) {
        // SAFETY: the number is a static, and nothing writes to it during the call.
        let running = RUNNING.with(|running| unsafe { std::slice::from_raw_parts(running.as_ptr(), 1) });
        bindings::tidemill::job::whereabouts::watch(running);
        TASK.set(Some(Task::open(&PLANNED.take().expect("`plan` comes before `open`"), &task)));
    }

    fn process(operator: u32, frame: Vec<u8>) -> u64 {
        TASK.with_borrow(|task| task.as_ref().expect("`open` comes before `process`").process(operator, &frame));
        drop(frame);
        live_bytes() as u64
    }
}

fn fail_with_panic(panic: &PanicHookInfo) {
    let message = panic.payload_as_str().unwrap_or("no message");
    match panic.location() {
        Some(place) => fail(&format!("panicked at {place}: {message}")),
        None => fail(&format!("panicked: {message}")),
    }
}

pub mod host {
    use imports::Payload;
    pub use imports::more_rows;

    use super::bindings::tidemill::job::host as imports;

    /// Sends a buffer and keeps its allocation.
    fn lend(buffer: &mut Vec<u8>, send: impl FnOnce(&Payload)) {
        let payload = Payload::Bytes(std::mem::take(buffer));
        send(&payload);
        if let Payload::Bytes(bytes) = payload {
            *buffer = bytes;
        }
    }

    pub fn emit(output: u32, frame: &mut Vec<u8>) {
        lend(frame, |frame| imports::emit(output, frame));
    }

    pub fn report(frame: &mut Vec<u8>) {
        lend(frame, imports::report);
    }

    pub fn get(cell: u32, state: u8, key: Vec<u8>, now: i64) -> Option<Vec<u8>> {
        imports::get(cell, state, &Payload::Bytes(key), now)
    }

    pub fn scan(cell: u32, state: u8, range: Vec<u8>, reverse: bool, limit: u32, now: i64) -> Vec<u8> {
        imports::scan(cell, state, &Payload::Bytes(range), reverse, limit, now)
    }

    pub fn fail(operator: Option<u32>, message: &str) -> ! {
        imports::fail(operator, message);
        std::process::abort()
    }
}

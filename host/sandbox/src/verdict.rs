//! Says why a guest stopped.

use wasmtime::{Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use crate::profile::demangled;

const MAX_MESSAGE: usize = 16 << 10;
const FRAMES_SHOWN: usize = 8;
/// An interpreter repeats itself further out without any recursion of the job's.
const FRAMES_COMPARED: usize = 20;
/// How the names of the functions start that are not a Rust job's own.
const PLUMBING: [&str; 6] = ["core::", "alloc::", "std::", "tidemill:", "__rust", "rust_"];

pub(crate) fn describe(error: &wasmtime::Error) -> String {
    if let Some(I32Exit(status)) = error.downcast_ref() {
        return format!("the job's code called exit({status}). Return or raise an error instead");
    }
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let functions: Vec<_> = frames.iter().take(FRAMES_COMPARED).map(|frame| frame.func_index()).collect();
    let recurses = functions.iter().any(|one| functions.iter().filter(|&other| one == other).count() > 3);
    let mut text = match error.downcast_ref() {
        Some(Trap::StackOverflow) => "the job's code overflowed its stack. Look for recursion without end".into(),
        // A guest keeps a second stack at the bottom of its own memory, which may run out first.
        Some(Trap::MemoryOutOfBounds) if recurses => {
            "the job's code ran off its memory deep in a recursion, so it has probably overflowed its stack".into()
        }
        _ => format!("the job's code crashed: {}", error.root_cause()),
    };
    for name in frames.iter().filter_map(|frame| frame.func_name()).take(FRAMES_SHOWN) {
        text += &format!("\n  in {:#}", rustc_demangle::demangle(name));
    }
    shortened(&text)
}

/// A Rust guest cannot see its own stack, so its functions that led to a panic are added to its message.
pub(crate) fn with_panic_stack(mut message: String, error: &wasmtime::Error) -> String {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let names = frames.iter().filter_map(|frame| frame.func_name()).map(demangled);
    let callers = names.skip_while(|name| !name.starts_with("core::panicking::"));
    let is_own = |name: &String| {
        let path = name.trim_start_matches(['<', '&']);
        path.contains("::") && !PLUMBING.iter().any(|start| path.starts_with(start))
    };
    callers.filter(is_own).take(FRAMES_SHOWN).for_each(|name| message += &format!("\n  in {name}"));
    shortened(&message)
}

pub(crate) fn shortened(message: &str) -> String {
    message[..message.floor_char_boundary(MAX_MESSAGE)].to_owned()
}

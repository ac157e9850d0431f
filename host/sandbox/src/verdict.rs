//! Says why a guest stopped.

use wasmtime::{Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

const MAX_MESSAGE: usize = 16 << 10;
const FRAMES_SHOWN: usize = 8;
/// An interpreter repeats itself further out without any recursion of the job's.
const FRAMES_COMPARED: usize = 20;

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

pub(crate) fn shortened(message: &str) -> String {
    message[..message.floor_char_boundary(MAX_MESSAGE)].to_owned()
}

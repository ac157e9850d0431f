//! Parquet files: see docs/parquet.md.
//!
//! `reader` goes through a split's row groups, whose bytes `chunks` brings in, and `shape` moves Arrow's columns into a
//! typed frame. `table` turns a guest's values into Arrow's columns, for `writer`.

mod chunks;
mod footer;
mod leaf;
mod reader;
mod shape;
mod table;
mod thrift;
mod writer;

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

pub use self::reader::Input;
pub use self::writer::{Output, Writer};
use crate::bad_record::printable;
use crate::store::InputFile;
use crate::{Error, Result};

pub const NO_PIPE: &str = "Parquet is read from its end, so it cannot come through a pipe. Name a file";

fn damaged(file: &InputFile, cause: impl Display) -> Error {
    let cause = cause.to_string();
    let cause = printable(cause.rsplit("rror: ").next().unwrap_or_default(), 300);
    Error::Failed(format!("cannot read {}: it is damaged ({cause}). Copy or write the file again", file.path))
}

/// Runs the Parquet library on a file's bytes. It panics on some damage, which is no bug of ours to be shown as one.
fn decoding<T, E: Display>(file: &InputFile, work: impl FnOnce() -> std::result::Result<T, E>) -> Result<T> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    IS_DECODING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_DECODING.set(false);
    outcome.map_err(|_| damaged(file, "its parts contradict each other"))?.map_err(|error| damaged(file, error))
}

//! Stands in for the imports outside WebAssembly, where only the SDK's own tests run operators.

use std::cell::RefCell;

const ABSENT: &str = "only `tidemill run` can run this operator";

thread_local! {
    pub static EMITTED: RefCell<Vec<Vec<u8>>> = RefCell::default();
    pub static REPORTED: RefCell<Vec<Vec<u8>>> = RefCell::default();
}

pub fn emit(_: u32, frame: &mut Vec<u8>) {
    EMITTED.with_borrow_mut(|frames| frames.push(std::mem::take(frame)));
}

pub fn report(frame: &mut Vec<u8>) {
    REPORTED.with_borrow_mut(|frames| frames.push(std::mem::take(frame)));
}

pub fn get(_: u32, _: u8, _: Vec<u8>, _: i64) -> Option<Vec<u8>> {
    panic!("{ABSENT}")
}

pub fn scan(_: u32, _: u8, _: Vec<u8>, _: bool, _: u32, _: i64) -> Vec<u8> {
    panic!("{ABSENT}")
}

pub fn more_rows() -> Vec<u8> {
    panic!("{ABSENT}")
}

pub fn fail(_: Option<u32>, message: &str) -> ! {
    panic!("{message}")
}

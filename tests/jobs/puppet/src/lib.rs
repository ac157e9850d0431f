//! A guest written straight against the WIT, which does whatever its arguments say, right or wrong.
//!
//! The first argument is its plan. Each further one is `WHEN VERB ARGUMENT...`, where `WHEN` is `plan`, `open`, or
//! `OPERATOR/OP` for each call to that operator that has a step with that `op`. Bytes are written in hex.

use std::cell::RefCell;

use exports::tidemill::job::guest::{Guest, Refusal};
use tidemill::job::host::{self, Payload};

wit_bindgen::generate!({ path: "../../../wit", world: "job" });
export!(Puppet);

thread_local! {
    static SCRIPT: RefCell<Vec<String>> = RefCell::default();
}

struct Puppet;

impl Guest for Puppet {
    fn plan(mut args: Vec<String>) -> Result<String, Refusal> {
        let plan = args.remove(0);
        SCRIPT.set(args);
        // Arguments are too short for a large plan, so `*N*` stands for N spaces.
        let plan = match plan.split('*').collect::<Vec<_>>()[..] {
            [before, spaces, after] => [before, &" ".repeat(number(spaces)), after].concat(),
            _ => plan,
        };
        perform(|when| when == "plan");
        Ok(plan)
    }

    fn open(_: String) {
        perform(|when| when == "open");
    }

    fn process(operator: u32, frame: Vec<u8>) -> u64 {
        let word = |place: usize| u32::from_le_bytes(frame[4 * place..][..4].try_into().unwrap()) as usize;
        let start = [4 + 4 * word(0), word(1), word(2)].iter().map(|length| length.next_multiple_of(8)).sum();
        let ops = &frame[start..][..word(3)];
        perform(|when| ops.iter().any(|op| when == format!("{operator}/{op}")));
        u64::MAX
    }
}

fn perform(is_due: impl Fn(&str) -> bool) {
    for line in SCRIPT.with_borrow(Vec::clone) {
        let words: Vec<&str> = line.split(' ').collect();
        if is_due(words[0]) {
            act(&words[1..]);
        }
    }
}

fn act(words: &[&str]) {
    match *words {
        ["emit", output, frame] => host::emit(number(output), &hex(frame)),
        ["emit-zeros", bytes] => host::emit(0, &record_of_zeros(number(bytes))),
        ["emit-zeros-as-text", bytes] => host::emit(0, &Payload::Latin1("\0".repeat(number(bytes)))),
        ["emit-text", text] => host::emit(0, &Payload::Latin1(text.into())),
        ["report", frame] => host::report(&hex(frame)),
        ["get", cell, state, key] => _ = host::get(number(cell), number(state), &hex(key), i64::MIN),
        ["scan", cell, state, limit, range] => {
            host::scan(number(cell), number(state), &hex(range), true, number(limit), i64::MAX);
        }
        ["more-rows"] => _ = host::more_rows(),
        ["fail", operator, bytes] => host::fail(Some(number(operator)), &"é".repeat(number::<usize>(bytes) / 2)),
        ["timers", count] => host::report(&timers(number(count))),
        ["spin"] => while std::hint::black_box(true) {},
        ["sleep"] => std::thread::sleep(std::time::Duration::MAX),
        ["exit"] => std::process::exit(1),
        ["trap"] => std::process::abort(),
        ["handles"] => loop {
            wasi_stdout();
        },
        ["random", bytes] => wasi_random(number(bytes), &mut [0; 2]),
        _ => panic!("the script has no such line: {words:?}"),
    }
}

#[link(wasm_import_module = "wasi:cli/stdout@0.2.0")]
unsafe extern "C" {
    #[link_name = "get-stdout"]
    safe fn wasi_stdout() -> u32;
}

#[link(wasm_import_module = "wasi:random/random@0.2.0")]
unsafe extern "C" {
    #[link_name = "get-random-bytes"]
    safe fn wasi_random(length: u64, list: &mut [u32; 2]);
}

/// One report that sets this many timers for cell 0.
fn timers(count: usize) -> Payload {
    let times = (0..count as i64).flat_map(i64::to_le_bytes).collect();
    let zeros = |width: usize| (Vec::new(), count * width);
    frame(&[zeros(1), zeros(1), zeros(4), (times, count * 8), zeros(4), zeros(0), zeros(4), zeros(0)])
}

/// With an empty key.
fn record_of_zeros(bytes: usize) -> Payload {
    let zeros = |length| (Vec::new(), length);
    frame(&[((bytes as u32).to_le_bytes().into(), 4), zeros(bytes), zeros(8), zeros(8), zeros(4), zeros(0)])
}

/// Each column is filled up to its length with zeros, in place, so that the guest holds a large frame only once.
fn frame(columns: &[(Vec<u8>, usize)]) -> Payload {
    let lengths = [columns.len()].into_iter().chain(columns.iter().map(|column| column.1));
    let mut frame = Vec::with_capacity(8 + lengths.clone().map(|length| length + 12).sum::<usize>());
    frame.extend(lengths.flat_map(|length| (length as u32).to_le_bytes()));
    for (bytes, length) in columns {
        frame.resize(frame.len().next_multiple_of(8), 0);
        frame.extend(bytes);
        frame.resize(frame.len() + length - bytes.len(), 0);
    }
    Payload::Bytes(frame)
}

fn number<T: std::str::FromStr<Err: std::fmt::Debug>>(word: &str) -> T {
    word.parse().unwrap()
}

fn hex(word: &str) -> Payload {
    Payload::Bytes((0..word.len()).step_by(2).map(|at| u8::from_str_radix(&word[at..at + 2], 16).unwrap()).collect())
}

//! Samples a guest's stack, once an epoch, for as long as somebody asks.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use wasmparser::{KnownCustom, Name, Parser, Payload};
use wasmtime::{FrameInfo, WasmBacktrace};

use crate::Error;

/// Of a deeper stack, the outer frames are left out. A tree of them then nests no deeper than JSON parsers allow.
pub(crate) const MAX_FRAMES: usize = 56;
const RECORDINGS_AT_ONCE: usize = 4;
const MAX_FUNCTIONS: usize = 2000;
/// Of a function's name: in a package, as it is kept, and as it is shown.
const MAX_NAME_BYTES: usize = 64 << 10;
const KEPT_BYTES: usize = 1024;
const SHOWN_BYTES: usize = 300;

/// Clones share it.
#[derive(Clone, Default)]
pub struct Profiler(Arc<Mutex<Vec<Weak<Mutex<Samples>>>>>);

/// Takes samples until it is finished or dropped.
pub struct Recording(Arc<Mutex<Samples>>);

#[derive(Default)]
struct Samples {
    functions: HashMap<String, u32>,
    stacks: HashMap<Vec<u32>, u32>,
}

impl Profiler {
    /// `None` if too many are under way.
    pub fn record(&self) -> Option<Recording> {
        let (mut recordings, samples) = (self.0.lock(), Arc::default());
        recordings.retain(|it| it.strong_count() > 0);
        (recordings.len() < RECORDINGS_AT_ONCE).then(|| {
            recordings.push(Arc::downgrade(&samples));
            Recording(samples)
        })
    }

    pub(crate) fn sample(&self, capture: impl FnOnce() -> WasmBacktrace) {
        let recordings: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        if recordings.is_empty() {
            return;
        }
        let trace = capture();
        // The epoch ended while the host was copying a batch in.
        if trace.frames().len() == 1 {
            return;
        }
        let is_cut = trace.frames().len() == MAX_FRAMES;
        let outer = is_cut.then(|| "(outer functions)".to_owned());
        let names: Vec<_> = outer.into_iter().chain(trace.frames().iter().rev().map(name)).collect();
        recordings.iter().for_each(|samples| samples.lock().add(&names));
    }
}

fn name(frame: &FrameInfo) -> String {
    frame.func_name().map_or_else(|| format!("(function {})", frame.func_index()), |it| clipped(it, KEPT_BYTES))
}

fn clipped(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].to_owned()
}

impl Samples {
    fn add(&mut self, names: &[String]) {
        let stack = names.iter().map(|name| self.number(name)).collect();
        *self.stacks.entry(stack).or_default() += 1;
    }

    fn number(&mut self, name: &str) -> u32 {
        let next = self.functions.len();
        let name = if next < MAX_FUNCTIONS || self.functions.contains_key(name) { name } else { "(other functions)" };
        *self.functions.entry(name.to_owned()).or_insert(next as u32)
    }
}

impl Recording {
    /// The functions' names, and each stack with its count. A stack is places among the names, outermost first.
    pub fn finish(self) -> (Vec<String>, Vec<(Vec<u32>, u32)>) {
        let Samples { functions, stacks } = std::mem::take(&mut *self.0.lock());
        let mut names = vec![String::new(); functions.len()];
        for (name, number) in functions {
            names[number as usize] = demangled(&name);
        }
        (names, stacks.into_iter().collect())
    }
}

/// A short name can stand for a very long one, so writing stops when there is enough.
pub(crate) fn demangled(name: &str) -> String {
    use std::fmt::{self, Write};
    struct Bounded(String);
    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            if self.0.len() < SHOWN_BYTES { Ok(()) } else { Err(fmt::Error) }
        }
    }
    let mut shown = Bounded(String::new());
    _ = write!(shown, "{:#}", rustc_demangle::demangle(name));
    clipped(&shown.0, SHOWN_BYTES)
}

/// wasmtime copies a function's name into each frame of a backtrace, and no budget counts that.
pub(crate) fn check_names(component: &[u8]) -> Result<(), Error> {
    let sections = Parser::new(0).parse_all(component).map_while(Result::ok).filter_map(|payload| match payload {
        Payload::CustomSection(section) => Some(section.as_known()),
        _ => None,
    });
    for section in sections {
        let KnownCustom::Name(parts) = section else { continue };
        for part in parts.into_iter().map_while(Result::ok) {
            if let Name::Function(names) = part
                && names.into_iter().map_while(Result::ok).any(|it| it.name.len() > MAX_NAME_BYTES)
            {
                let kib = MAX_NAME_BYTES >> 10;
                return Err(Error::Package(format!(
                    "a function's name is over {kib} KiB. Build the job without names"
                )));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recording_is_bounded_in_names_and_there_are_only_so_many() {
        let profiler = Profiler::default();
        let mut recordings = Vec::from_iter(std::iter::from_fn(|| profiler.record()));
        assert_eq!(recordings.len(), RECORDINGS_AT_ONCE);

        let recording = recordings.remove(0);
        let (outer, long) = ("_ZN3job5parse17h0123456789abcdefE".to_owned(), "é".repeat(400));
        (0..3000).for_each(|number| recording.0.lock().add(&[outer.clone(), format!("{number}{long}")]));
        let (names, stacks) = recording.finish();
        assert_eq!((names.len(), &*names[0], &*names[MAX_FUNCTIONS]), (2001, "job::parse", "(other functions)"));
        assert!(names.iter().all(|name| name.len() <= SHOWN_BYTES));
        assert_eq!(stacks.iter().map(|(_, count)| count).sum::<u32>(), 3000);
        assert!(profiler.record().is_some());
    }

    #[test]
    fn a_package_with_an_enormous_name_is_refused() {
        // With a length of three bytes, however short it is.
        let sized = |bytes: Vec<u8>| {
            let length = bytes.len();
            [vec![length as u8 | 0x80, (length >> 7) as u8 | 0x80, (length >> 14) as u8], bytes].concat()
        };
        let component = |length: usize| {
            let functions = sized([vec![1, 0], sized(vec![b'f'; length])].concat());
            let module =
                [b"\0asm\x01\0\0\0\0".to_vec(), sized([b"\x04name\x01".to_vec(), functions].concat())].concat();
            [b"\0asm\x0d\0\x01\0\x01".to_vec(), sized(module)].concat()
        };
        assert!(check_names(&component(MAX_NAME_BYTES)).is_ok());
        assert!(check_names(&component(MAX_NAME_BYTES + 1)).unwrap_err().to_string().contains("over 64 KiB"));
    }
}

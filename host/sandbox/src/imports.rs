//! The interfaces that a guest imports. They are linked by hand, since generated bindings would copy every frame.

use std::borrow::Cow;

use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Lift, Linker, WasmList, WasmStr};

use crate::guest::HostState;
use crate::verdict::shortened;
use crate::{Error, engine};

pub(crate) const MAX_FRAME: usize = 32 << 20;
const HOST: &str = "tidemill:job/host@1.0.0";
const WHEREABOUTS: &str = "tidemill:job/whereabouts@1.0.0";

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

/// Still in the guest's memory.
#[derive(ComponentType, Lift)]
#[component(variant)]
enum Payload {
    #[component(name = "bytes")]
    Bytes(WasmList<u8>),
    #[component(name = "latin1")]
    Latin1(WasmStr),
}

type Store<'a> = StoreContextMut<'a, HostState>;

pub(crate) fn link(linker: &mut Linker<HostState>) -> wasmtime::Result<()> {
    let mut host = linker.instance(HOST)?;
    host.func_wrap("emit", |mut store: Store<'_>, (output, frame): (u32, Payload)| {
        serve_with(&mut store, &frame, |host, frame| host.emit(output, frame))?;
        store.data().watchdog.note_progress();
        Ok(())
    })?;
    host.func_wrap("report", |mut store: Store<'_>, (frame,): (Payload,)| {
        serve_with(&mut store, &frame, |host, frame| host.report(frame))
    })?;
    host.func_wrap("get", |mut store: Store<'_>, (cell, state, key, now): (u32, u8, Payload, i64)| {
        Ok((serve_with(&mut store, &key, |host, key| host.get(cell, state, key, now))?,))
    })?;
    host.func_wrap(
        "scan",
        |mut store: Store<'_>, (cell, state, range, reverse, limit, now): (_, _, Payload, _, _, _)| {
            let scan =
                |host: &mut dyn Imports, range: &[u8]| host.scan(Scan { cell, state, range, reverse, limit, now });
            Ok((serve_with(&mut store, &range, scan)?,))
        },
    )?;
    host.func_wrap("more-rows", |mut store: Store<'_>, ()| {
        let rows = store.data().serve(|host| host.more_rows());
        store.data().watchdog.note_progress();
        Ok((store.data_mut().resume(rows)?,))
    })?;
    host.func_wrap("files", |store: Store<'_>, ()| Ok((store.data().files.clone(),)))?;
    host.func_wrap("fail", |mut store: Store<'_>, (operator, message): (Option<u32>, String)| {
        store.data_mut().resume::<()>(Err(Error::Failed { operator, message: shortened(&message) }))
    })?;

    linker.instance(WHEREABOUTS)?.func_wrap("watch", |mut store: Store<'_>, (place,): (WasmList<u32>,)| {
        if store.data().whereabouts.is_none() {
            engine::prepare_to_grow(place.as_le_slice(&store).as_ptr().addr(), store.data().limiter.bytes());
        }
        store.data_mut().whereabouts = Some(place);
        Ok(())
    })
}

fn serve_with<T>(
    store: &mut Store<'_>,
    payload: &Payload,
    call: impl FnOnce(&mut dyn Imports, &[u8]) -> ImportResult<T>,
) -> wasmtime::Result<T> {
    let outcome = bytes(store, payload).map_err(Error::Import).and_then(|bytes| {
        // An import may block for long, with a copy in hand.
        let _held = match &bytes {
            Cow::Owned(copy) => Some(store.data().frames.reserve(copy.capacity())),
            Cow::Borrowed(_) => None,
        }
        .transpose()
        .map_err(|cause| Error::OverBudget { operator: None, cause })?;
        store.data().serve(|host| call(host, &bytes))
    });
    store.data_mut().resume(outcome)
}

#[inline]
fn bytes<'a>(store: &'a Store<'_>, payload: &Payload) -> ImportResult<Cow<'a, [u8]>> {
    let bytes = match payload {
        Payload::Bytes(bytes) => Cow::Borrowed(bytes.as_le_slice(store)),
        Payload::Latin1(text) => match text.to_str(store) {
            Ok(text) if encoding_rs::mem::is_str_latin1(&text) => {
                Cow::Owned(encoding_rs::mem::encode_latin1_lossy(&text).into_owned())
            }
            _ => return Err("the job's SDK sent a latin1 payload with a code point over 255".into()),
        },
    };
    if bytes.len() > MAX_FRAME {
        return Err(format!("a record or a stored value is over the limit of {} MiB. Split it", MAX_FRAME >> 20).into());
    }
    Ok(bytes)
}

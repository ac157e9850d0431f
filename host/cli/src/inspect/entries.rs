//! Reads an operator's state, one entry at a time, and says what each entry is.

use anyhow::{Context, Result};
use tidemill_graph::plan::{Assigner, Codec, Contents, Kind, State, StateKind, Stored, TimeDomain, Ttl, Type};
use tidemill_snapshot::{OperatorState, Part, read_runs};
use tidemill_state::layout::{self, CellValue, Item, StoredKey};
use tidemill_state::run::Cursor;
use tidemill_state::{Partial, Scope, Space, Window};
use tidemill_storage::Folder;

/// A declared state, or something that the host keeps for the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Declared(u8),
    Aggregate,
    Partial,
    Rows { port: u8 },
    Sessions,
    Count,
    Timers(TimeDomain),
}

pub struct Described<'a> {
    pub place: Place,
    pub kind: &'static str,
    pub name: Option<&'a str>,
    pub stored: Option<(Codec, &'a Type)>,
    pub key: Option<&'a Type>,
    pub ttl: Option<Ttl>,
}

#[derive(Clone, Copy, Default)]
pub struct Entry<'a> {
    pub key: Option<&'a [u8]>,
    pub window: Option<Window>,
    /// The timestamp of the row that began a session. Its aggregate and its timer are found by it.
    pub session: Option<i64>,
    pub map_key: Option<&'a [u8]>,
    pub time: Option<i64>,
    pub written: Option<i64>,
    pub count: Option<i64>,
    pub value: &'a [u8],
}

/// All that the operator can hold in its runs.
pub fn places(kind: &Kind) -> Vec<Described<'_>> {
    let own = |place, kind, stored| Described { place, kind, name: None, stored, key: None, ttl: None };
    let event_timers = own(Place::Timers(TimeDomain::Event), "event-timer", None);
    match kind {
        Kind::Function(function) => declared(&function.states).collect(),
        Kind::Process(process) => {
            let processing_timers = own(Place::Timers(TimeDomain::Processing), "processing-timer", None);
            declared(&process.states).chain([event_timers, processing_timers]).collect()
        }
        Kind::Window(window) => {
            let mut places = match &window.contents {
                Contents::Aggregate(it) => {
                    let stored = Some((it.codec, &it.value));
                    let partials = it.any_order.then(|| own(Place::Partial, "partial", stored));
                    [own(Place::Aggregate, "aggregate", stored)].into_iter().chain(partials).collect()
                }
                Contents::Rows(stored) => vec![rows(0, "row", stored)],
                Contents::Join(sides) => joined(sides).collect(),
            };
            match window.assigner {
                Assigner::Count { .. } => places.push(own(Place::Count, "count", None)),
                Assigner::Session { .. } => places.extend([own(Place::Sessions, "session", None), event_timers]),
                _ => places.push(event_timers),
            }
            places
        }
        Kind::IntervalJoin(join) => joined(&join.rows).chain([event_timers]).collect(),
        Kind::Source(_) | Kind::JobSource(_) | Kind::EventTime(_) | Kind::Lookup(_) | Kind::Sink(_) => Vec::new(),
    }
}

fn declared(states: &[State]) -> impl Iterator<Item = Described<'_>> {
    (0..=u8::MAX).zip(states).map(|(number, state)| Described {
        place: Place::Declared(number),
        kind: match state.kind {
            StateKind::Value => "value",
            StateKind::List => "list",
            StateKind::Map => "map",
            StateKind::Operator => "operator",
            StateKind::Broadcast => "broadcast",
        },
        name: Some(&state.name),
        stored: Some((state.codec, &state.value)),
        key: state.key.as_ref(),
        ttl: state.ttl,
    })
}

fn rows<'a>(port: u8, kind: &'static str, stored: &'a Stored) -> Described<'a> {
    let stored = Some((stored.codec, &stored.value));
    Described { place: Place::Rows { port }, kind, name: None, stored, key: None, ttl: None }
}

fn joined([left, right]: &[Stored; 2]) -> impl Iterator<Item = Described<'_>> {
    [rows(0, "left-row", left), rows(1, "right-row", right)].into_iter()
}

/// Gives `visit` each of a subtask's entries, with its index among the operator's [`places`].
pub fn each(
    files: &Folder,
    operator: &OperatorState,
    part: &Part,
    mut visit: impl FnMut(usize, Entry<'_>) -> Result<()>,
) -> Result<()> {
    let places = places(&operator.kind);
    let foreign = || format!("operator '{}' holds an entry that its kind does not write", operator.id);
    let mut visit =
        |place, entry: Entry<'_>| visit(places.iter().position(|it| it.place == place).with_context(foreign)?, entry);

    let mut elements = read_runs(files, part.lists.as_slice(), 0..u32::MAX)?;
    while elements.advance()? {
        let element = elements.entry();
        let state = u8::try_from(element.group).with_context(foreign)?;
        visit(Place::Declared(state), Entry { value: element.value.unwrap_or_default(), ..Entry::default() })?;
    }

    for run in &part.partials {
        let mut packs = read_runs(files, std::slice::from_ref(run), 0..u32::MAX)?;
        while packs.advance()? {
            for Partial { key, time, value } in Partial::all_of(packs.entry()).with_context(foreign)? {
                let time = Some(time).filter(|&time| time != i64::MIN);
                visit(Place::Partial, Entry { key: Some(key), time, value, ..Entry::default() })?;
            }
        }
    }

    let mut keyed = read_runs(files, &part.runs, 0..u32::MAX)?;
    while keyed.advance()? {
        let stored = keyed.entry();
        let Some(value) = stored.value else { continue };
        for (place, entry) in take_apart(&operator.kind, stored.key, value).with_context(foreign)? {
            visit(place, entry)?;
        }
    }
    Ok(())
}

/// One stored entry holds all of a key's values, or all of its sessions.
fn take_apart<'a>(kind: &Kind, stored_key: &'a [u8], value: &'a [u8]) -> Option<Vec<(Place, Entry<'a>)>> {
    let StoredKey { key, item } = StoredKey::parse(stored_key)?;
    let entry = Entry { key: Some(key), value, ..Entry::default() };
    let assigner = if let Kind::Window(window) = kind { Some(window.assigner) } else { None };
    let scoped = |scope| match assigner {
        None => Some(entry),
        Some(Assigner::Session { .. }) => Some(Entry { session: Some(Window::read(scope)?.start), ..entry }),
        Some(_) => Some(Entry { window: Some(Window::read(scope)?), ..entry }),
    };
    let one = match item {
        Item::Cell { scope } => {
            let entry = scoped(scope)?;
            let place = |state| if assigner.is_some() { Place::Aggregate } else { Place::Declared(state) };
            let each =
                |it: CellValue<'a>| (place(it.state), Entry { written: Some(it.written), value: it.value, ..entry });
            return Some(CellValue::all_of(value).map(each).collect());
        }
        Item::Sessions => {
            let session = |numbers: &[[u8; 8]; 4]| {
                let [start, end, seed, _timer] = numbers.map(i64::from_le_bytes);
                (Place::Sessions, Entry { window: Some(Window { start, end }), session: Some(seed), ..entry })
            };
            return Some(value.as_chunks().0.as_chunks().0.iter().map(session).collect());
        }
        Item::Count => (Place::Count, Entry { count: Some(i64::from_le_bytes(value.try_into().ok()?)), ..entry }),
        Item::Row { port, time } => (Place::Rows { port }, Entry { time: Some(time), ..entry }),
        Item::Element { state, member } => {
            let Kind::Process(process) = kind else { return None };
            let map_key = (process.states.get(usize::from(state))?.kind == StateKind::Map).then_some(member);
            let (written, value) = layout::element(value)?;
            (Place::Declared(state), Entry { map_key, written: Some(written), value, ..entry })
        }
        Item::Timer { space, time, scope } => {
            let domain = if space == Space::EventTimer { TimeDomain::Event } else { TimeDomain::Processing };
            (Place::Timers(domain), Entry { time: Some(time), ..scoped(scope)? })
        }
    };
    Some(vec![one])
}

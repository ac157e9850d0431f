//! State: how a function declares it, and how the runtime saves and loads it.

mod list;
mod map;
mod pages;
mod recent;
mod unkeyed;
mod value;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub use list::ListState;
pub use map::MapState;
use serde::Serialize;
use serde_json::{Value, json};
use unkeyed::Elements;
pub use unkeyed::{BroadcastState, OperatorState};
pub use value::ValueState;

use crate::codec::{stored, trace};
use crate::runtime::input::Input;
use crate::{Key, Millis, Record};

/// How long a value, or an element of a list or map, lives after it was last written.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Ttl {
    duration: Millis,
    time: Domain,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Domain {
    Event,
    Processing,
}

impl Ttl {
    /// Expires when the watermark is `duration` past the record or timer that wrote it.
    pub fn event_time(duration: impl Into<Millis>) -> Self {
        Self { duration: duration.into(), time: Domain::Event }
    }

    /// Expires after `duration` on the wall clock.
    pub fn processing_time(duration: impl Into<Millis>) -> Self {
        Self { duration: duration.into(), time: Domain::Processing }
    }
}

/// Declares the state of a keyed function. Each name must be unique in the function: saved state is found by it.
pub struct KeyedStates(pub(crate) Registry);

impl KeyedStates {
    /// One value for each key.
    pub fn value<T: Record>(&mut self, name: &str) -> ValueState<T> {
        self.0.value(name, None)
    }

    /// A list for each key.
    pub fn list<T: Record>(&mut self, name: &str) -> ListState<T> {
        self.0.list(name, None)
    }

    /// An ordered map for each key.
    pub fn map<K: Key, V: Record>(&mut self, name: &str) -> MapState<K, V> {
        self.0.map(name, None)
    }

    /// One map for all keys, filled from a broadcast stream.
    pub fn broadcast<K: Key + Ord, V: Record>(&mut self, name: &str) -> BroadcastState<K, V> {
        let state = BroadcastState::new(self.0.declare::<(K, V)>(name, "broadcast", None));
        self.0.unkeyed.push((state.handle.place, state.entries.clone()));
        state
    }

    /// Declares a state that expires: `states.with_ttl(ttl).value("seen")`.
    pub fn with_ttl(&mut self, ttl: Ttl) -> ExpiringStates<'_> {
        ExpiringStates(&mut self.0, ttl)
    }
}

/// Declares a state that has a [`Ttl`].
pub struct ExpiringStates<'a>(&'a mut Registry, Ttl);

impl ExpiringStates<'_> {
    /// One value for each key.
    pub fn value<T: Record>(self, name: &str) -> ValueState<T> {
        self.0.value(name, Some(self.1))
    }

    /// A list for each key, whose elements expire one by one.
    pub fn list<T: Record>(self, name: &str) -> ListState<T> {
        self.0.list(name, Some(self.1))
    }

    /// An ordered map for each key, whose entries expire one by one.
    pub fn map<K: Key, V: Record>(self, name: &str) -> MapState<K, V> {
        self.0.map(name, Some(self.1))
    }
}

/// Declares the state of a function without keys.
pub struct OperatorStates(pub(crate) Registry);

impl OperatorStates {
    /// A list for each subtask.
    pub fn list<T: Record>(&mut self, name: &str) -> OperatorState<T> {
        let state = OperatorState(Rc::default());
        let place = self.0.declare::<T>(name, "operator", None).place;
        self.0.unkeyed.push((place, state.0.clone()));
        state
    }
}

/// Whose record or timer is being handled, and when.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moment {
    /// `None` for a broadcast record.
    pub cell: Option<u32>,
    pub timestamp: i64,
    pub watermark: i64,
    pub now: i64,
}

/// What every state knows of itself.
#[derive(Clone)]
struct Handle {
    place: u8,
    ttl: Option<Ttl>,
    moment: Rc<Cell<Moment>>,
}

impl Handle {
    #[inline]
    #[track_caller]
    fn cell(&self) -> u32 {
        self.moment.get().cell.expect("keyed state can be used only while a keyed record or a timer is handled")
    }

    fn read_at(&self) -> i64 {
        self.time(|moment| moment.watermark)
    }

    fn written_at(&self) -> i64 {
        self.time(|moment| moment.watermark.max(moment.timestamp))
    }

    fn time(&self, event_time: impl FnOnce(Moment) -> i64) -> i64 {
        match self.ttl.map(|ttl| ttl.time) {
            None => i64::MIN,
            Some(Domain::Event) => event_time(self.moment.get()),
            Some(Domain::Processing) => self.moment.get().now,
        }
    }
}

/// What the guest keeps of a state, by cell.
trait Slab {
    fn prefetch(&self, _input: &Input) {}

    fn holds(&self, cell: u32) -> bool;

    fn load(&mut self, _cell: u32, _written: i64, _bytes: &[u8]) {}

    fn save(&mut self, _cell: u32, _evict: bool) {}

    fn drop_if_expired(&mut self, _cell: u32) {}

    /// Reports the changes that it has held back.
    fn flush(&mut self) {}

    /// The cells that a flush has emptied, since this was last called.
    fn take_emptied(&mut self) -> Vec<u32> {
        Vec::new()
    }

    /// The cell holds nothing, and may be given to another key.
    fn forget(&mut self, _cell: u32) {}
}

/// An operator's states, each with its place in the plan.
#[derive(Default)]
pub(crate) struct Registry {
    pub declared: Vec<Value>,
    pub moment: Rc<Cell<Moment>>,
    slabs: Vec<(u8, Rc<RefCell<dyn Slab>>)>,
    unkeyed: Vec<(u8, Rc<RefCell<dyn Elements>>)>,
}

impl Registry {
    fn declare<T: Record>(&mut self, name: &str, kind: &str, ttl: Option<Ttl>) -> Handle {
        let place = self.declared.len().try_into().expect("a function can have at most 256 states");
        let mut state = stored::describe::<T>();
        (state["name"], state["kind"], state["ttl"]) = (json!(name), json!(kind), json!(ttl));
        self.declared.push(state);
        Handle { place, ttl, moment: self.moment.clone() }
    }

    fn value<T: Record>(&mut self, name: &str, ttl: Option<Ttl>) -> ValueState<T> {
        let handle = self.declare::<T>(name, "value", ttl);
        let (place, state) = (handle.place, ValueState::new(handle));
        self.slabs.push((place, state.0.clone()));
        state
    }

    fn list<T: Record>(&mut self, name: &str, ttl: Option<Ttl>) -> ListState<T> {
        let handle = self.declare::<T>(name, "list", ttl);
        let (place, state) = (handle.place, ListState::new(handle));
        self.slabs.push((place, state.1.clone()));
        state
    }

    fn map<K: Key, V: Record>(&mut self, name: &str, ttl: Option<Ttl>) -> MapState<K, V> {
        let handle = self.declare::<V>(name, "map", ttl);
        self.declared[usize::from(handle.place)]["key"] = json!(trace::type_of::<K>());
        MapState::new(handle)
    }

    pub fn prefetch(&self, input: &Input) {
        self.slabs.iter().for_each(|(_, slab)| slab.borrow().prefetch(input));
    }

    pub fn holds(&self, cell: u32) -> bool {
        self.slabs.iter().any(|(_, slab)| slab.borrow().holds(cell))
    }

    pub fn load(&self, state: u8, cell: u32, written: i64, bytes: &[u8]) {
        at_place(&self.slabs, state).borrow_mut().load(cell, written, bytes);
    }

    pub fn save(&self, cell: u32, evict: bool) {
        self.slabs.iter().for_each(|(_, slab)| slab.borrow_mut().save(cell, evict));
        if evict {
            self.forget(cell);
        }
    }

    pub fn flush(&self) {
        self.slabs.iter().for_each(|(_, slab)| slab.borrow_mut().flush());
    }

    pub fn take_emptied(&self) -> Vec<u32> {
        self.slabs.iter().flat_map(|(_, slab)| slab.borrow_mut().take_emptied()).collect()
    }

    pub fn forget(&self, cell: u32) {
        self.slabs.iter().for_each(|(_, slab)| slab.borrow_mut().forget(cell));
    }

    pub fn sweep(&self, cell: u32) {
        self.slabs.iter().for_each(|(_, slab)| slab.borrow_mut().drop_if_expired(cell));
    }

    pub fn restore(&self, state: u8, element: &[u8]) {
        at_place(&self.unkeyed, state).borrow_mut().restore(element);
    }

    pub fn checkpoint(&self, operator: u32) {
        self.unkeyed.iter().for_each(|(place, elements)| elements.borrow().report(operator, *place));
    }
}

fn at_place<T>(states: &[(u8, T)], place: u8) -> &T {
    &states.iter().find(|state| state.0 == place).expect("the host names only declared states").1
}

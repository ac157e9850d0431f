//! Windows.

use std::marker::PhantomData;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::edges::flight_writer;
use crate::codec::{stored, trace};
use crate::operators::aggregate::{Aggregated, Aggregating, Counted, Fold, Reduced};
use crate::operators::rows::AllRows;
use crate::runtime::combiner::{Combiner, Grid};
use crate::{Aggregate, Context, Key, KeyedStream, Millis, Record, Rows, SideOutput, Stream, Timestamp};

/// A way to put rows into windows: [`Tumbling`], [`Sliding`], [`Session`], [`Count`] or [`EndOfInput`].
pub trait Assigner: Into<sealed::Assignment> {}

impl<A: Into<sealed::Assignment>> Assigner for A {}

pub(crate) mod sealed {
    use crate::Millis;

    #[derive(Clone, Copy, Debug, serde::Serialize)]
    #[serde(rename_all = "kebab-case")]
    pub enum Assignment {
        Tumbling { size: Millis, offset: Millis },
        Sliding { size: Millis, slide: Millis, offset: Millis },
        Session { gap: Millis },
        Count { size: u64, slide: u64 },
        EndOfInput {},
    }
}

use sealed::Assignment;

/// Windows of one size, back to back, aligned to the start of 1970.
#[derive(Clone, Copy, Debug)]
pub struct Tumbling {
    size: Millis,
    offset: Millis,
}

impl Tumbling {
    /// Windows of this size.
    pub fn of(size: impl Into<Millis>) -> Self {
        Self { size: size.into(), offset: Millis(0) }
    }

    /// Shifts the windows later by this much.
    pub fn offset(self, offset: impl Into<Millis>) -> Self {
        Self { offset: offset.into(), ..self }
    }
}

impl From<Tumbling> for Assignment {
    fn from(Tumbling { size, offset }: Tumbling) -> Self {
        Self::Tumbling { size, offset }
    }
}

/// Windows of one size that start at regular times, and may overlap.
#[derive(Clone, Copy, Debug)]
pub struct Sliding {
    size: Millis,
    slide: Millis,
    offset: Millis,
}

impl Sliding {
    /// Windows of this size, one starting every `slide`.
    pub fn of(size: impl Into<Millis>, slide: impl Into<Millis>) -> Self {
        Self { size: size.into(), slide: slide.into(), offset: Millis(0) }
    }

    /// Shifts the windows later by this much.
    pub fn offset(self, offset: impl Into<Millis>) -> Self {
        Self { offset: offset.into(), ..self }
    }
}

impl From<Sliding> for Assignment {
    fn from(Sliding { size, slide, offset }: Sliding) -> Self {
        Self::Sliding { size, slide, offset }
    }
}

/// Windows that end when their key falls silent.
#[derive(Clone, Copy, Debug)]
pub struct Session(Millis);

impl Session {
    /// Rows that are at most `gap` apart share a session.
    pub fn with_gap(gap: impl Into<Millis>) -> Self {
        Self(gap.into())
    }
}

impl From<Session> for Assignment {
    fn from(Session(gap): Session) -> Self {
        Self::Session { gap }
    }
}

/// Windows of a number of rows. Their bounds are row numbers, and an unfinished one is dropped at the end.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    size: u64,
    slide: u64,
}

impl Count {
    /// A window for every `size` rows of a key.
    pub fn of(size: u64) -> Self {
        Self { size, slide: size }
    }

    /// Fires after every `slide` rows, with the key's last `size`.
    pub fn slide(self, slide: u64) -> Self {
        Self { slide, ..self }
    }
}

impl From<Count> for Assignment {
    fn from(Count { size, slide }: Count) -> Self {
        Self::Count { size, slide }
    }
}

/// One window for each key, which fires when the input ends. It needs no event time.
#[derive(Clone, Copy, Debug)]
pub struct EndOfInput;

impl From<EndOfInput> for Assignment {
    fn from(_: EndOfInput) -> Self {
        Self::EndOfInput {}
    }
}

/// A window's bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    /// Its first millisecond.
    pub start: Timestamp,
    /// The millisecond after its last.
    pub end: Timestamp,
}

/// The result of one key's window. In a window of time, its timestamp is the window's last millisecond.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Windowed<K, V> {
    /// The key.
    pub key: K,
    /// The window's first millisecond.
    pub start: Timestamp,
    /// The millisecond after its last.
    pub end: Timestamp,
    /// What its rows came to.
    pub value: V,
}

/// A keyed stream cut into windows, waiting to be told what to make of each.
#[must_use]
pub struct WindowedStream<K, T> {
    keyed: KeyedStream<K, T>,
    assigner: Assignment,
    lateness: Millis,
    late: Option<SideOutput<T>>,
}

impl<K: Key, T: Record> WindowedStream<K, T> {
    pub(crate) fn new(keyed: KeyedStream<K, T>, assigner: impl Assigner) -> Self {
        Self { keyed, assigner: assigner.into(), lateness: Millis(0), late: None }
    }

    /// Keeps each window for this long after it fires, and fires it again for each row that comes meanwhile.
    pub fn allowed_lateness(self, lateness: impl Into<Millis>) -> Self {
        Self { lateness: lateness.into(), ..self }
    }

    /// Sends rows that come too late to a side output. By default they are only counted.
    pub fn late_to(self, output: SideOutput<T>) -> Self {
        Self { late: Some(output), ..self }
    }

    /// Keeps an [`Aggregate`] for each window, and no rows.
    pub fn aggregate<A: Aggregate<T>>(&self) -> Stream<Windowed<K, A>> {
        self.fold(Aggregated(PhantomData))
    }

    /// Counts each window's rows.
    pub fn count(&self) -> Stream<Windowed<K, u64>> {
        self.fold(Counted)
    }

    /// Folds each row into its window's first.
    pub fn reduce(&self, function: impl Fn(&mut T, T) + 'static) -> Stream<Windowed<K, T>> {
        self.fold(Reduced(function))
    }

    /// Keeps each window's rows, and calls a function with them when it fires.
    pub fn process<U: Record>(&self, function: impl FnMut(K, Window, Rows<T>, &Context<U>) + 'static) -> Stream<U> {
        let new = self.keyed.stream.job.new_operator();
        let (site, outlet, late) = (new.site.clone(), new.outlet.clone(), new.late_output(self.late));
        let operator = AllRows { function, site, outlet, late, keys: PhantomData };
        let kind = self.kind(json!({"rows": stored::describe::<T>()}));
        new.add("window", kind, self.keyed.stored_edges(0), operator).with_context()
    }

    fn fold<F: Fold<T>>(&self, fold: F) -> Stream<Windowed<K, F::Value>> {
        let (new, fold) = (self.keyed.stream.job.new_operator(), Rc::new(fold));
        let operator = Aggregating::new(fold.clone(), new.outlet.clone(), new.late_output(self.late));
        let grid = match self.assigner {
            Assignment::Tumbling { size, offset } => Some(Grid::Tumbling { size: size.0, offset: offset.0 }),
            Assignment::EndOfInput {} => Some(Grid::EndOfInput),
            _ => None,
        };
        let key_of = self.keyed.key_of.clone();
        let inputs = self.keyed.stream.edges(
            0,
            None,
            Rc::new(move |output, combine| match grid.zip(combine) {
                Some((grid, limits)) if F::ANY_ORDER => {
                    Rc::new(Combiner::new(output, key_of.clone(), fold.clone(), grid, limits))
                }
                _ => flight_writer(output, key_of.clone()),
            }),
        );
        let mut aggregate = stored::describe::<F::Value>();
        aggregate["any-order"] = json!(F::ANY_ORDER);
        new.add("window", self.kind(json!({"aggregate": aggregate})), inputs, operator)
    }

    fn kind(&self, contents: Value) -> Value {
        let key = trace::type_of::<K>();
        json!({"window": {"key": key, "assigner": self.assigner, "lateness": self.lateness, "contents": contents}})
    }
}

//! The traits that a job implements where a closure is not enough.

use crate::{BroadcastContext, Context, Key, KeyedContext, Millis, Record, Timer};

/// A function without keys that keeps [operator state](crate::OperatorState) or takes part in checkpoints.
/// With `Out = ()` it is a sink. See [`Stream::apply`](crate::Stream::apply).
pub trait Function: 'static {
    /// What it takes.
    type In;
    /// What it emits.
    type Out: Record;

    /// Handles a record.
    fn on_record(&mut self, record: Self::In, context: &Context<Self::Out>);

    /// Runs just before its state is saved for checkpoint `id`.
    fn on_checkpoint(&mut self, _id: u64, _context: &Context<Self::Out>) {}

    /// Runs once the checkpoints up to `id` are complete. After a restore it may run again for the same ones.
    fn on_commit(&mut self, _id: u64) {}

    /// Runs when the input has ended.
    fn on_end(&mut self, _context: &Context<Self::Out>) {}
}

/// A function with state and timers for each key. See [`KeyedStream::process`](crate::KeyedStream::process).
pub trait KeyedProcess: 'static {
    /// What its input is keyed by.
    type Key: Key;
    /// What it takes.
    type In: Record;
    /// What it emits.
    type Out: Record;

    /// Handles a record.
    fn on_record(&mut self, record: Self::In, context: &KeyedContext<Self::Key, Self::Out>);

    /// Handles a timer that has fired.
    fn on_timer(&mut self, _timer: Timer, _context: &KeyedContext<Self::Key, Self::Out>) {}
}

/// A keyed function with two inputs, which share its state and timers.
/// See [`KeyedStream::connect`](crate::KeyedStream::connect).
pub trait KeyedCoProcess: 'static {
    /// What both inputs are keyed by.
    type Key: Key;
    /// The records of the stream that `connect` was called on.
    type Left: Record;
    /// The records of the other stream.
    type Right: Record;
    /// What it emits.
    type Out: Record;

    /// Handles a record of the first input.
    fn on_left(&mut self, record: Self::Left, context: &KeyedContext<Self::Key, Self::Out>);

    /// Handles a record of the second input.
    fn on_right(&mut self, record: Self::Right, context: &KeyedContext<Self::Key, Self::Out>);

    /// Handles a timer that has fired.
    fn on_timer(&mut self, _timer: Timer, _context: &KeyedContext<Self::Key, Self::Out>) {}
}

/// A keyed function with a second input that every subtask sees whole.
/// See [`KeyedStream::connect_broadcast`](crate::KeyedStream::connect_broadcast).
pub trait BroadcastProcess: 'static {
    /// What the first input is keyed by.
    type Key: Key;
    /// The keyed records.
    type In: Record;
    /// The broadcast records.
    type Broadcast: Record;
    /// What it emits.
    type Out: Record;

    /// Handles a keyed record. It may read broadcast state.
    fn on_record(&mut self, record: Self::In, context: &KeyedContext<Self::Key, Self::Out>);

    /// Handles a broadcast record. It may change broadcast state, and has no keyed state.
    fn on_broadcast(&mut self, record: Self::Broadcast, context: &BroadcastContext<Self::Out>);

    /// Handles a timer that has fired.
    fn on_timer(&mut self, _timer: Timer, _context: &KeyedContext<Self::Key, Self::Out>) {}
}

/// A summary of a window's rows of the type `T`, which starts as its default.
pub trait Aggregate<T>: Record + Default {
    /// Promises that adding and merging in any order gives the same result. Tumbling and end-of-input windows then
    /// aggregate before the shuffle, which is much faster.
    const ANY_ORDER: bool = false;

    /// Takes in a row.
    fn add(&mut self, row: &T);

    /// Takes in the summary of other rows: a later session's or, with `ANY_ORDER`, any.
    fn merge(&mut self, later: Self);
}

/// A source written in the job. See [`Env::source`](crate::Env::source).
pub trait Source: 'static {
    /// What it emits.
    type Out: Record;
    /// A part of the input, and how far it has been read. It is all that a checkpoint keeps of the source.
    type Split: Record;

    /// The splits, each at its start. They are shared among the subtasks, and each has its own watermark.
    fn splits(&self) -> Vec<Self::Split>;

    /// Reads on from a split's position, and moves it.
    fn next(&mut self, split: &mut Self::Split) -> Next<Self::Out>;

    /// The most records a second, over all subtasks.
    fn rate(&self) -> Option<f64> {
        None
    }
}

/// What a [`Source`] has next in a split.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Next<T> {
    /// A record.
    Record(T),
    /// Nothing yet: ask again after this long. Other splits are read meanwhile.
    Wait(Millis),
    /// Nothing ever again.
    End,
}

//! Streams with keys.

use std::marker::PhantomData;

use serde_json::json;

use super::edges::Job;
use crate::codec::trace;
use crate::graph::{Edge, KeyOf};
use crate::operators::process::{Logic, OneInput, Process, Reduce, TwoInputs, WithBroadcast};
use crate::state::Registry;
use crate::{
    Assigner, BroadcastProcess, Key, KeyedCoProcess, KeyedProcess, KeyedStates, Record, Stream, WindowedStream,
};

/// Records of the type `T`, grouped by keys of the type `K`.
#[derive(Clone)]
#[must_use]
pub struct KeyedStream<K, T> {
    pub(crate) stream: Stream<T>,
    pub(crate) key_of: KeyOf<T, K>,
}

impl<K: Key, T: Record> KeyedStream<K, T> {
    /// Folds each record into its key's first, and emits the result so far every time.
    pub fn reduce(&self, function: impl FnMut(&mut T, T) + 'static) -> Stream<T> {
        self.process(|states| Reduce { function, so_far: states.value("reduced"), keys: PhantomData }).name("reduce")
    }

    /// Runs a [`KeyedProcess`], which `build` makes after declaring its state.
    pub fn process<P: KeyedProcess<Key = K, In = T>>(
        &self,
        build: impl FnOnce(&mut KeyedStates) -> P,
    ) -> Stream<P::Out> {
        add_process(&self.stream.job, |states| OneInput(build(states)), self.flight_edges(0), None)
    }

    /// Groups each key's records into windows.
    pub fn window(&self, assigner: impl Assigner) -> WindowedStream<K, T> {
        WindowedStream::new(self.clone(), assigner)
    }

    /// Pairs this stream with another of the same key, as the two inputs of one function.
    #[track_caller]
    pub fn connect<R: Record>(&self, right: &KeyedStream<K, R>) -> KeyedConnected<K, T, R> {
        self.stream.job.assert_same(&right.stream.job);
        KeyedConnected(self.clone(), right.clone())
    }

    /// Pairs this stream with one that every subtask sees whole, such as rules or a small table.
    #[track_caller]
    pub fn connect_broadcast<B: Record>(&self, broadcast: &Stream<B>) -> BroadcastConnected<K, T, B> {
        self.stream.job.assert_same(&broadcast.job);
        BroadcastConnected { keyed: self.clone(), broadcast: broadcast.broadcast(), wait: None }
    }
}

/// Two keyed streams on their way into one function.
#[must_use]
pub struct KeyedConnected<K, L, R>(KeyedStream<K, L>, KeyedStream<K, R>);

impl<K: Key, L: Record, R: Record> KeyedConnected<K, L, R> {
    /// Runs a [`KeyedCoProcess`], which `build` makes after declaring its state.
    pub fn process<P>(&self, build: impl FnOnce(&mut KeyedStates) -> P) -> Stream<P::Out>
    where
        P: KeyedCoProcess<Key = K, Left = L, Right = R>,
    {
        let inputs = self.0.flight_edges(0).into_iter().chain(self.1.flight_edges(1)).collect();
        add_process(&self.0.stream.job, |states| TwoInputs(build(states)), inputs, None)
    }
}

/// A keyed stream and a broadcast one on their way into one function.
#[must_use]
pub struct BroadcastConnected<K, T, B> {
    keyed: KeyedStream<K, T>,
    broadcast: Stream<B>,
    wait: Option<&'static str>,
}

impl<K: Key, T: Record, B: Record> BroadcastConnected<K, T, B> {
    /// Holds the keyed records back until the broadcast stream has ended.
    pub fn wait_until_end(self) -> Self {
        Self { wait: Some("end"), ..self }
    }

    /// Holds the keyed records back until the function calls [`ready`](crate::BroadcastContext::ready), or the
    /// broadcast stream ends.
    pub fn wait_until_ready(self) -> Self {
        Self { wait: Some("ready"), ..self }
    }

    /// Runs a [`BroadcastProcess`], which `build` makes after declaring its state.
    pub fn process<P>(&self, build: impl FnOnce(&mut KeyedStates) -> P) -> Stream<P::Out>
    where
        P: BroadcastProcess<Key = K, In = T, Broadcast = B>,
    {
        let inputs = self.keyed.flight_edges(0).into_iter().chain(self.broadcast.unkeyed_edges(1, None)).collect();
        add_process(&self.broadcast.job, |states| WithBroadcast(build(states)), inputs, self.wait)
    }
}

fn add_process<L: Logic>(
    job: &Job,
    build: impl FnOnce(&mut KeyedStates) -> L,
    inputs: Vec<Edge>,
    wait: Option<&str>,
) -> Stream<L::Out> {
    let mut states = KeyedStates(Registry::default());
    let logic = build(&mut states);
    let key = trace::type_of::<L::Key>();
    let kind = json!({"process": {"key": key, "states": states.0.declared, "wait-for-broadcast": wait}});
    let new = job.new_operator();
    let operator = Process::new(logic, new.site.clone(), new.outlet.clone(), states.0);
    new.add("process", kind, inputs, operator).with_context()
}

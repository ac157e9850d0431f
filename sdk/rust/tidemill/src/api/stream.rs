//! Streams without keys.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use serde_json::json;

use super::edges::{Job, Tap};
use crate::codec::flight;
use crate::graph::{Chaining, Edge, Node, Partitioning};
use crate::operators::event_time::{EventClock, EventTime};
use crate::operators::function::{Apply, Closure};
use crate::runtime::output::Inlet;
use crate::state::Registry;
use crate::{
    Connector, Context, Function, Key, KeyedStream, OperatorStates, Print, Record, SideOutput, Timestamp, Watermarks,
    Writable,
};

/// Records of the type `T`. A stream can be used any number of times, and each use gets all its records.
#[derive(Clone)]
pub struct Stream<T> {
    pub(crate) job: Job,
    pub(crate) taps: Vec<Tap<T>>,
}

impl<T: Record> Stream<T> {
    /// Turns each record into another.
    pub fn map<U: Record>(&self, mut function: impl FnMut(T) -> U + 'static) -> Stream<U> {
        self.each(move |record, context| context.emit(function(record))).name("map")
    }

    /// Keeps the records that pass a test.
    pub fn filter(&self, mut keep: impl FnMut(&T) -> bool + 'static) -> Stream<T> {
        self.filter_map(move |record| keep(&record).then_some(record)).name("filter")
    }

    /// Turns each record into another, or drops it.
    pub fn filter_map<U: Record>(&self, function: impl FnMut(T) -> Option<U> + 'static) -> Stream<U> {
        self.flat_map(function).name("filter-map")
    }

    /// Turns each record into any number of others. To emit parts of a record without collecting them first, use
    /// [`process`](Self::process).
    pub fn flat_map<I: IntoIterator<Item: Record>>(
        &self,
        mut function: impl FnMut(T) -> I + 'static,
    ) -> Stream<I::Item> {
        self.each(move |record, context| function(record).into_iter().for_each(|item| context.emit(item)))
            .name("flat-map")
    }

    /// Calls a function with each record and a [`Context`] to emit through.
    pub fn process<U: Record>(&self, function: impl FnMut(T, &Context<U>) + 'static) -> Stream<U> {
        self.each(function).name("process").with_context()
    }

    /// Runs a [`Function`], which `build` makes after declaring its state.
    pub fn apply<F: Function<In = T>>(&self, build: impl FnOnce(&mut OperatorStates) -> F) -> Stream<F::Out> {
        self.function(build).with_context()
    }

    fn each<U: Record>(&self, function: impl FnMut(T, &Context<U>) + 'static) -> Stream<U> {
        self.function(|_| Closure::new(function))
    }

    fn function<F: Function<In = T>>(&self, build: impl FnOnce(&mut OperatorStates) -> F) -> Stream<F::Out> {
        add_function(&self.job, build, |_, bytes| flight::decode(bytes), |inlet| self.unkeyed_edges(0, Some(inlet)))
    }

    /// Calls a function with each record, and emits nothing.
    pub fn for_each(&self, mut function: impl FnMut(T) + 'static) -> Sink {
        let end = self.each::<()>(move |record, _| function(record));
        Sink { id: end.taps[0].from, job: end.job }.name("for-each")
    }

    /// Gives each record its event time, and derives watermarks from those. Straight after a source, each split has
    /// its own.
    pub fn event_time(&self, time_of: impl Fn(&T) -> Timestamp + 'static, watermarks: Watermarks) -> Stream<T> {
        let (new, clock) = (self.job.new_operator(), EventClock::new(watermarks.lag.0));
        let operator = EventTime { id: new.site.id, time_of, clock: clock.clone(), outlet: new.outlet.clone() };
        let operator = Rc::new(RefCell::new(operator));
        let inputs = self.unkeyed_edges(0, Some(operator.clone()));
        let stream = new.add_shared("event-time", json!({"event-time": watermarks}), inputs, operator);
        stream.node().event_clock = Some(clock);
        stream
    }

    /// Sends all records with the same key to the same subtask, for windows, joins and keyed state.
    pub fn key_by<K: Key>(&self, key_of: impl Fn(&T) -> K + 'static) -> KeyedStream<K, T> {
        KeyedStream { stream: self.partitioned(Partitioning::Hash), key_of: Rc::new(key_of) }
    }

    /// The records of both streams, in no fixed order.
    #[track_caller]
    pub fn union(&self, other: &Stream<T>) -> Stream<T> {
        self.job.assert_same(&other.job);
        Stream { job: self.job.clone(), taps: [&self.taps[..], &other.taps].concat() }
    }

    /// Pairs this stream with one of another type, as the two inputs of one operator.
    #[track_caller]
    pub fn connect<R: Record>(&self, right: &Stream<R>) -> Connected<T, R> {
        self.job.assert_same(&right.job);
        Connected(self.clone(), right.clone())
    }

    /// Reads a side output of the operator that made this stream.
    #[track_caller]
    pub fn side_output<S: Record>(&self, tag: SideOutput<S>) -> Stream<S> {
        let (node, from) = (self.node(), self.taps[0].from);
        let mut taps = Vec::new();
        let find = |taps: &mut Vec<_>| {
            node.site
                .for_side_outputs(tag, |output, outlet| taps.push(Tap { from, output, partitioning: None, outlet }));
        };
        find(&mut taps);
        if taps.is_empty() && node.has_context {
            node.site.add_side_output(tag);
            find(&mut taps);
        }
        assert!(
            !taps.is_empty(),
            "'{}' has no side output '{}': read it straight from the operator that was given the tag",
            node.name,
            tag.name
        );
        Stream { job: self.job.clone(), taps }
    }

    /// Writes the records to [`Files`](crate::Files), [`Kafka`](crate::Kafka) or [`Print`].
    #[track_caller]
    pub fn write(&self, to: Connector<T, impl Writable>) -> Sink {
        let (kind, encode) = to.sink_plan();
        Sink { id: self.job.add_node("write", kind, self.sink_edges(encode)), job: self.job.clone() }
    }

    /// Prints each record on a line: a `String` as it is, and anything else as JSON.
    pub fn print(&self) -> Sink {
        self.write(Connector::<T, Print>::new(json!({}), "text")).name("print")
    }

    /// Keeps each record in its subtask. The next operator must have the same parallelism.
    pub fn forward(&self) -> Self {
        self.partitioned(Partitioning::Forward)
    }

    /// Spreads the records evenly over all subtasks of the next operator.
    pub fn rebalance(&self) -> Self {
        self.partitioned(Partitioning::Rebalance)
    }

    /// Spreads each subtask's records evenly over its share of the next operator's subtasks.
    pub fn rescale(&self) -> Self {
        self.partitioned(Partitioning::Rescale)
    }

    /// Sends every record to every subtask of the next operator.
    pub fn broadcast(&self) -> Self {
        self.partitioned(Partitioning::Broadcast)
    }

    /// Sends every record to the first subtask of the next operator.
    pub fn global(&self) -> Self {
        self.partitioned(Partitioning::Global)
    }

    fn partitioned(&self, partitioning: Partitioning) -> Self {
        let mut stream = self.clone();
        stream.taps.iter_mut().for_each(|tap| tap.partitioning = Some(partitioning));
        stream
    }

    #[track_caller]
    pub(crate) fn node(&self) -> RefMut<'_, Node> {
        let from = self.taps[0].from;
        assert!(self.taps.iter().all(|tap| tap.from == from), "a union is not an operator: do this to its inputs");
        self.job.node(from)
    }

    pub(crate) fn with_context(self) -> Self {
        self.node().has_context = true;
        self
    }
}

fn add_function<F: Function>(
    job: &Job,
    build: impl FnOnce(&mut OperatorStates) -> F,
    decode: fn(u8, &[u8]) -> F::In,
    inputs: impl FnOnce(Rc<dyn Inlet<F::In>>) -> Vec<Edge>,
) -> Stream<F::Out> {
    let mut states = OperatorStates(Registry::default());
    let function = build(&mut states);
    let kind = json!({"function": {"states": states.0.declared}});
    let new = job.new_operator();
    let operator = Apply { function, site: new.site.clone(), outlet: new.outlet.clone(), states: states.0, decode };
    let operator = Rc::new(RefCell::new(operator));
    new.add_shared("apply", kind, inputs(operator.clone()), operator)
}

/// Two streams on their way into one operator.
#[must_use]
pub struct Connected<L, R>(Stream<L>, Stream<R>);

impl<L: Record, R: Record> Connected<L, R> {
    /// Turns the records of both into one type, with a function for each.
    pub fn map<U: Record>(
        &self,
        mut left: impl FnMut(L) -> U + 'static,
        mut right: impl FnMut(R) -> U + 'static,
    ) -> Stream<U> {
        enum Side<L, R> {
            Left(L),
            Right(R),
        }
        let function = Closure::new(move |record, context: &Context<U>| match record {
            Side::Left(record) => context.emit(left(record)),
            Side::Right(record) => context.emit(right(record)),
        });
        let decode = |port, bytes: &[u8]| match port {
            0 => Side::Left(flight::decode(bytes)),
            _ => Side::Right(flight::decode(bytes)),
        };
        let inputs = self.0.unkeyed_edges(0, None).into_iter().chain(self.1.unkeyed_edges(1, None));
        add_function(&self.0.job, |_| function, decode, |_| inputs.collect()).name("map")
    }
}

/// An operator that ends a stream.
pub struct Sink {
    job: Job,
    id: usize,
}

impl Sink {
    fn node(&self) -> RefMut<'_, Node> {
        self.job.node(self.id)
    }
}

macro_rules! settings {
    () => {
        /// Names the operator in plans, status and errors. By default it has its method's name.
        #[track_caller]
        pub fn name(self, name: impl Into<String>) -> Self {
            self.node().name = name.into();
            self
        }

        /// Identifies the operator from one version of the job to the next, so that its state follows it, and to
        /// tests. It must be unique in the job.
        #[track_caller]
        pub fn id(self, id: impl Into<String>) -> Self {
            self.node().id = Some(id.into());
            self
        }

        /// The operator's number of subtasks.
        #[track_caller]
        pub fn parallelism(self, parallelism: u32) -> Self {
            self.node().parallelism = Some(parallelism);
            self
        }

        /// A cap on the operator's parallelism.
        #[track_caller]
        pub fn max_parallelism(self, max_parallelism: u32) -> Self {
            self.node().max_parallelism = Some(max_parallelism);
            self
        }

        /// The operator shares slots only within this group. Later operators inherit it.
        #[track_caller]
        pub fn slot_sharing_group(self, group: impl Into<String>) -> Self {
            self.node().slot_sharing_group = Some(group.into());
            self
        }

        /// Keeps the operator out of the chain before it.
        #[track_caller]
        pub fn start_new_chain(self) -> Self {
            self.node().chaining = Chaining::NewChain;
            self
        }

        /// Gives the operator a task of its own.
        #[track_caller]
        pub fn disable_chaining(self) -> Self {
            self.node().chaining = Chaining::Disabled;
            self
        }
    };
}

/// Settings of the operator that made the stream.
impl<T: Record> Stream<T> {
    settings!();
}

impl Sink {
    settings!();
}

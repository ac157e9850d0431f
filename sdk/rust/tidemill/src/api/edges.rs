//! How the methods of streams add operators and edges to the graph.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use serde_json::Value;

use crate::codec::{flight, key, stored};
use crate::graph::{Edge, Graph, KeyOf, Link, Node, Partitioning, Site};
use crate::runtime::Operator;
use crate::runtime::combiner::Limits;
use crate::runtime::output::{Direct, Flush, Inlet, Outlet, Output, Writer};
use crate::{Key, KeyedStream, Record, SideOutput, Stream};

#[derive(Clone)]
pub struct Job(pub Rc<RefCell<Graph>>);

impl Job {
    pub fn node(&self, id: usize) -> RefMut<'_, Node> {
        RefMut::map(self.0.borrow_mut(), |graph| &mut graph.nodes[id])
    }

    pub fn add_node(&self, name: &str, kind: Value, inputs: Vec<Edge>) -> usize {
        let nodes = &mut self.0.borrow_mut().nodes;
        nodes.push(Node { name: name.into(), kind, inputs, ..Node::default() });
        nodes.len() - 1
    }

    pub fn new_operator<U: Record>(&self) -> NewOperator<U> {
        NewOperator { job: self.clone(), site: Site::new(self.0.borrow().nodes.len()), outlet: Outlet::new() }
    }

    #[track_caller]
    pub fn assert_same(&self, other: &Self) {
        assert!(Rc::ptr_eq(&self.0, &other.0), "streams of different jobs cannot be brought together");
    }
}

/// An operator that is about to be added, with a main output of the type `U`.
pub struct NewOperator<U> {
    job: Job,
    pub site: Rc<Site>,
    pub outlet: Rc<Outlet<U>>,
}

impl<U: Record> NewOperator<U> {
    /// Takes up the next side output, whether or not the job has given it a name to read it by.
    pub fn late_output<T: Record>(&self, tag: Option<SideOutput<T>>) -> Rc<Outlet<T>> {
        self.site.add_side_output(tag.unwrap_or(SideOutput::new("\0unread")))
    }

    pub fn add(self, name: &str, kind: Value, inputs: Vec<Edge>, operator: impl Operator + 'static) -> Stream<U> {
        self.add_shared(name, kind, inputs, Rc::new(RefCell::new(operator)))
    }

    pub fn add_shared(
        self,
        name: &str,
        kind: Value,
        inputs: Vec<Edge>,
        operator: Rc<RefCell<dyn Operator>>,
    ) -> Stream<U> {
        let from = self.job.add_node(name, kind, inputs);
        let mut node = self.job.node(from);
        (node.site, node.operator) = (self.site, Some(operator));
        drop(node);
        Stream { job: self.job, taps: vec![Tap { from, output: 0, partitioning: None, outlet: self.outlet }] }
    }
}

/// One output that a stream's records come from. A union has several.
#[derive(Clone)]
pub struct Tap<T> {
    pub from: usize,
    pub output: u8,
    pub partitioning: Option<Partitioning>,
    pub outlet: Rc<Outlet<T>>,
}

type MakeWriter<T> = Rc<dyn Fn(Output, Option<Limits>) -> Rc<dyn Writer<T>>>;

struct TypedLink<T> {
    outlet: Rc<Outlet<T>>,
    inlet: Option<Rc<dyn Inlet<T>>>,
    make_writer: MakeWriter<T>,
}

impl<T: Record> Link for TypedLink<T> {
    fn fuse(&self) {
        self.outlet.connect(self.inlet.clone().expect("the host chains only functions with one input"));
    }

    fn attach(&self, output: Output, combine: Option<Limits>) -> Rc<dyn Flush> {
        let writer = (self.make_writer)(output, combine);
        self.outlet.connect(writer.clone());
        writer
    }
}

impl<T: Record> Stream<T> {
    pub(crate) fn edges(&self, port: u8, inlet: Option<Rc<dyn Inlet<T>>>, make_writer: MakeWriter<T>) -> Vec<Edge> {
        let edge = |tap: &Tap<T>| {
            let link = TypedLink { outlet: tap.outlet.clone(), inlet: inlet.clone(), make_writer: make_writer.clone() };
            Edge { from: tap.from, output: tap.output, port, partitioning: tap.partitioning, link: Box::new(link) }
        };
        self.taps.iter().map(edge).collect()
    }

    /// Edges to a function. They can be fused if it has an `inlet`.
    pub(crate) fn unkeyed_edges(&self, port: u8, inlet: Option<Rc<dyn Inlet<T>>>) -> Vec<Edge> {
        let make_writer: MakeWriter<T> = Rc::new(|output, _| {
            let encoder = flight::Encoder::new();
            Direct::new(output, move |record: &T, time, output| {
                output.push(time, output.clock.get(), |bytes| encoder.encode(record, bytes));
            })
        });
        self.edges(port, inlet, make_writer)
    }

    pub(crate) fn sink_edges(&self, encode: fn(&T, &mut Vec<u8>)) -> Vec<Edge> {
        let write =
            move |record: &T, time, output: &mut Output| output.push(time, i64::MIN, |bytes| encode(record, bytes));
        self.edges(0, None, Rc::new(move |output, _| Direct::new(output, write)))
    }
}

impl<K: Key, T: Record> KeyedStream<K, T> {
    /// Edges to an operator that handles each record as it comes.
    pub(crate) fn flight_edges(&self, port: u8) -> Vec<Edge> {
        let key_of = self.key_of.clone();
        self.stream.edges(port, None, Rc::new(move |output, _| flight_writer(output, key_of.clone())))
    }

    /// Edges to an operator whose rows the host stores.
    pub(crate) fn stored_edges(&self, port: u8) -> Vec<Edge> {
        let key_of = self.key_of.clone();
        self.stream.edges(port, None, Rc::new(move |output, _| hash_writer(output, key_of.clone(), stored::encode)))
    }
}

pub fn flight_writer<K: Key, T: Record>(output: Output, key_of: KeyOf<T, K>) -> Rc<dyn Writer<T>> {
    let encoder = flight::Encoder::new();
    hash_writer(output, key_of, move |record, bytes| encoder.encode(record, bytes))
}

fn hash_writer<K: Key, T: Record>(
    output: Output,
    key_of: KeyOf<T, K>,
    encode: impl Fn(&T, &mut Vec<u8>) + 'static,
) -> Rc<dyn Writer<T>> {
    Direct::new(output, move |record: &T, time, output| {
        output.push_key(|bytes| key::encode(&key_of(record), bytes));
        output.push(time, output.clock.get(), |bytes| encode(record, bytes));
    })
}

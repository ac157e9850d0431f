//! A job's settings and sources.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::json;

use super::edges::Job;
use crate::codec::stored;
use crate::graph::Graph;
use crate::operators::source::{Items, Poll, Read, Typed};
use crate::{Connector, Readable, Record, Source, Stream};

/// The job that `main` describes. Streams start here.
pub struct Env {
    job: Job,
    all_jobs: Rc<RefCell<Vec<Rc<RefCell<Graph>>>>>,
}

impl Env {
    pub(crate) fn new() -> Self {
        Self::among(Rc::default())
    }

    fn among(all_jobs: Rc<RefCell<Vec<Rc<RefCell<Graph>>>>>) -> Self {
        let graph = Graph { name: None, parallelism: None, max_parallelism: None, chaining: true, nodes: Vec::new() };
        let graph = Rc::new(RefCell::new(graph));
        all_jobs.borrow_mut().push(graph.clone());
        Self { job: Job(graph), all_jobs }
    }

    /// Starts another job in the same package, with settings of its own. A job with no operators is left out.
    pub fn new_job(&self, name: impl Into<String>) -> Env {
        let env = Self::among(self.all_jobs.clone());
        env.name(name);
        env
    }

    /// Names the job. By default it has its package's name.
    pub fn name(&self, name: impl Into<String>) -> &Self {
        self.job.0.borrow_mut().name = Some(name.into());
        self
    }

    /// The number of subtasks of each operator that states none. By default, `parallelism.default`.
    pub fn parallelism(&self, parallelism: u32) -> &Self {
        self.job.0.borrow_mut().parallelism = Some(parallelism);
        self
    }

    /// The number of key groups, which is the most that the job can be scaled to.
    pub fn max_parallelism(&self, max_parallelism: u32) -> &Self {
        self.job.0.borrow_mut().max_parallelism = Some(max_parallelism);
        self
    }

    /// Gives every operator a task of its own.
    pub fn disable_chaining(&self) -> &Self {
        self.job.0.borrow_mut().chaining = false;
        self
    }

    /// Reads [`Files`](crate::Files), [`Kafka`](crate::Kafka) or [`Stdin`](crate::Stdin).
    #[track_caller]
    pub fn read<T: Record>(&self, from: Connector<T, impl Readable>) -> Stream<T> {
        let new = self.job.new_operator();
        let records = Typed::new(new.outlet.clone());
        let dead_letters = from.dead_letters.map(|tag| Typed::new(new.site.add_side_output(tag)));
        let kind = from.source_plan(&records.described);
        new.add("read", kind, Vec::new(), Read { records, dead_letters })
    }

    /// Emits the items in order, from one subtask. They must be the same every time that `main` runs.
    pub fn from_iter<T: Record>(&self, items: impl IntoIterator<Item = T, IntoIter: 'static>) -> Stream<T> {
        self.source(Items::new(items.into_iter().fuse())).name("from-iter").parallelism(1)
    }

    /// Reads a source that is written in the job.
    pub fn source<S: Source>(&self, source: S) -> Stream<S::Out> {
        let as_json = |split: &S::Split| {
            let mut bytes = Vec::new();
            stored::encode_json(split, &mut bytes);
            String::from_utf8(bytes).expect("JSON is UTF-8")
        };
        let splits: Vec<_> = source.splits().iter().map(as_json).collect();
        let kind = json!({"job-source": {"splits": splits, "rate": source.rate()}});
        let new = self.job.new_operator();
        let outlet = new.outlet.clone();
        new.add("source", kind, Vec::new(), Poll { source, outlet })
    }

    pub(crate) fn planned_jobs(&self) -> Vec<Rc<RefCell<Graph>>> {
        self.all_jobs.borrow().iter().filter(|job| !job.borrow().nodes.is_empty()).cloned().collect()
    }

    pub(crate) fn plan(&self) -> String {
        let jobs: Vec<_> = self.planned_jobs().iter().map(|job| json!(**job)).collect();
        json!({"version": 1, "sdk": {"language": "rust", "version": env!("CARGO_PKG_VERSION")}, "jobs": jobs})
            .to_string()
    }
}

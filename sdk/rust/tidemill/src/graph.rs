//! The job as `main` describes it: the plan for the host, beside the closures that a task joins up.

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use serde::Serialize;
use serde_json::Value;

use crate::operators::event_time::EventClock;
use crate::runtime::combiner::Limits;
use crate::runtime::output::{Flush, Outlet, Output};
use crate::runtime::task::Surroundings;
use crate::runtime::{Clock, Operator, fail};
use crate::{Record, SideOutput};

pub type KeyOf<T, K> = Rc<dyn Fn(&T) -> K>;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Graph {
    pub name: Option<String>,
    pub parallelism: Option<u32>,
    pub max_parallelism: Option<u32>,
    pub chaining: bool,
    #[serde(rename = "operators")]
    pub nodes: Vec<Node>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Node {
    pub name: String,
    pub id: Option<String>,
    pub parallelism: Option<u32>,
    pub max_parallelism: Option<u32>,
    pub slot_sharing_group: Option<String>,
    pub chaining: Chaining,
    pub inputs: Vec<Edge>,
    pub kind: Value,
    #[serde(skip)]
    pub site: Rc<Site>,
    /// `None` for a sink, which runs in the host.
    #[serde(skip)]
    pub operator: Option<Rc<RefCell<dyn Operator>>>,
    #[serde(skip)]
    pub event_clock: Option<Rc<EventClock>>,
    /// Whether user code gets a context, and so can emit to any side output.
    #[serde(skip)]
    pub has_context: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Chaining {
    #[default]
    Allowed,
    NewChain,
    Disabled,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Partitioning {
    Forward,
    Hash,
    Rebalance,
    Rescale,
    Broadcast,
    Global,
}

#[derive(Serialize)]
pub struct Edge {
    pub from: usize,
    pub output: u8,
    pub port: u8,
    pub partitioning: Option<Partitioning>,
    #[serde(skip)]
    pub link: Box<dyn Link>,
}

/// Joins an edge to the outlet that it reads, in whichever way the task asks.
pub trait Link {
    fn fuse(&self);

    fn attach(&self, output: Output, combine: Option<Limits>) -> Rc<dyn Flush>;
}

/// What an operator's functions can reach beside its main output.
#[derive(Default)]
pub struct Site {
    pub id: u32,
    /// The outlet at place `n` is the operator's output `n + 1`.
    side_outputs: RefCell<Vec<(&'static str, Rc<dyn Any>)>>,
    placed: OnceCell<(Rc<Surroundings>, Clock)>,
}

impl Site {
    pub fn new(id: usize) -> Rc<Self> {
        Rc::new(Self { id: id as u32, ..Self::default() })
    }

    pub fn place(&self, surroundings: Rc<Surroundings>, clock: Clock) {
        self.placed.get_or_init(|| (surroundings, clock));
    }

    #[inline]
    fn placed(&self) -> &(Rc<Surroundings>, Clock) {
        self.placed.get().expect("only the task's operators run")
    }

    pub fn surroundings(&self) -> &Surroundings {
        &self.placed().0
    }

    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.placed().1
    }

    pub fn add_side_output<T: Record>(&self, tag: SideOutput<T>) -> Rc<Outlet<T>> {
        let outlet = Outlet::new();
        let mut side_outputs = self.side_outputs.borrow_mut();
        assert!(side_outputs.len() < u8::MAX.into(), "an operator can have at most 255 side outputs");
        side_outputs.push((tag.name, outlet.clone()));
        outlet
    }

    /// Visits the number and outlet of each output that has this tag.
    pub fn for_side_outputs<T: Record>(&self, tag: SideOutput<T>, mut visit: impl FnMut(u8, Rc<Outlet<T>>)) {
        for ((name, outlet), number) in self.side_outputs.borrow().iter().zip(1..=u8::MAX) {
            if *name == tag.name {
                let clash =
                    |_| fail(&format!("the side output '{name}' is used with two types; give each its own name"));
                visit(number, outlet.clone().downcast().unwrap_or_else(clash));
            }
        }
    }
}

/// The timestamp of a record that no other record or event-time timer caused. It is never late.
pub fn just_after(watermark: i64) -> i64 {
    if watermark == i64::MIN { i64::MIN } else { watermark.saturating_add(1) }
}

//! Joins up a chain's operators, and runs frames through them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Deserialize;

use super::combiner::Limits;
use super::input::{Input, op};
use super::output::{Flush, Output};
use super::{Clock, Operator, report, run_as};
use crate::Env;
use crate::operators::event_time::EventClock;

/// However large the slot, a guest has only 4 GiB.
const MAX_HELD_BYTES: u64 = 128 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Document {
    job: usize,
    subtask: u32,
    parallelism: u32,
    operators: Vec<usize>,
    #[serde(default)]
    clocks: Vec<usize>,
    #[serde(default)]
    outputs: Vec<OutputEdge>,
    batch_records: usize,
    combiner_entries: usize,
    #[serde(default)]
    held_bytes: u64,
}

#[derive(Deserialize)]
struct OutputEdge {
    operator: usize,
    input: usize,
    #[serde(default)]
    combine: bool,
    floor: Option<i64>,
}

/// What every operator of the task may ask about.
pub struct Surroundings {
    pub subtask: u32,
    pub parallelism: u32,
    pub now: Cell<i64>,
}

pub struct Task {
    surroundings: Rc<Surroundings>,
    /// In the plan's order, which puts upstream first.
    operators: BTreeMap<u32, Rc<RefCell<dyn Operator>>>,
    head_clock: Clock,
    event_clocks: Vec<Rc<EventClock>>,
    outputs: Vec<Rc<dyn Flush>>,
}

impl Task {
    pub fn open(env: &Env, document: &str) -> Self {
        let document: Document = serde_json::from_str(document).expect("the host sends a valid task");
        let job = env.planned_jobs().swap_remove(document.job);
        let nodes = &job.borrow().nodes;
        report::set_batch_records(document.batch_records);
        super::HELD_BYTES.set(document.held_bytes.min(MAX_HELD_BYTES) as usize);
        let surroundings =
            Rc::new(Surroundings { subtask: document.subtask, parallelism: document.parallelism, now: Cell::new(0) });
        let head_clock = Rc::new(Cell::new(i64::MIN));

        let mut chain = document.operators;
        chain.sort_unstable();
        let mut operators = BTreeMap::new();
        let mut clock_after = BTreeMap::<usize, Clock>::new();
        for id in chain {
            let node = &nodes[id];
            let Some(operator) = &node.operator else { continue };
            let fused = node.inputs.first().filter(|edge| clock_after.contains_key(&edge.from));
            let clock = fused.map_or(&head_clock, |edge| &clock_after[&edge.from]).clone();
            if let Some(edge) = fused {
                edge.link.fuse();
            }
            node.site.place(surroundings.clone(), clock.clone());
            clock_after.insert(id, node.event_clock.as_ref().map_or(clock, |own| own.watermark.clone()));
            operators.insert(id as u32, operator.clone());
        }

        let outputs = (document.outputs.iter().zip(0..))
            .map(|(to, place)| {
                let edge = &nodes[to.operator].inputs[to.input];
                let limits = Limits { entries: document.combiner_entries, floor: to.floor.unwrap_or(i64::MIN) };
                let output = Output::new(place, clock_after[&edge.from].clone(), document.batch_records);
                edge.link.attach(output, to.combine.then_some(limits))
            })
            .collect();
        let event_clocks = document.clocks.iter().filter_map(|&id| nodes[id].event_clock.clone()).collect();
        Self { surroundings, operators, head_clock, event_clocks, outputs }
    }

    pub fn process(&self, head: u32, frame: &[u8]) {
        super::CALLS.set(super::calls() + 1);
        let input = Input::of(frame);
        self.surroundings.now.set(input.now());
        for (place, clock) in self.event_clocks.iter().enumerate() {
            clock.begin_call(std::array::from_fn(|number| input.clocks.get(4 * place + number)));
        }
        run_as(head, || {
            self.run_steps(&self.operators[&head], &input);
            self.outputs.iter().for_each(|output| output.flush());
        });
        for (clock, place) in self.event_clocks.iter().zip(0..) {
            clock.end_call(place);
        }
        crate::metrics::report_changes();
        report::flush();
    }

    fn run_steps(&self, head: &RefCell<dyn Operator>, input: &Input) {
        head.borrow_mut().begin_call(input);
        for step in input.steps() {
            match step.op {
                op::WATERMARK => self.head_clock.set(step.time),
                op::RECORD..op::RESTORE | op::FLUSH => head.borrow_mut().step(step, input),
                op::RESTORE => run_as(step.cell, || {
                    self.operators[&step.cell].borrow_mut().restore(step.port, input.saved(step.value));
                }),
                op::CHECKPOINT => {
                    self.tell_all(|operator| operator.checkpoint(step.time as u64));
                    self.outputs.iter().for_each(|output| output.checkpoint());
                }
                op::COMMIT => self.tell_all(|operator| operator.commit(step.time as u64)),
                op::END => {
                    self.tell_all(|operator| operator.end());
                    self.outputs.iter().for_each(|output| output.drain());
                }
                _ => super::unexpected(step),
            }
        }
        head.borrow_mut().end_call();
    }

    fn tell_all(&self, tell: impl Fn(&mut dyn Operator)) {
        for (&id, operator) in &self.operators {
            run_as(id, || tell(&mut *operator.borrow_mut()));
        }
    }
}

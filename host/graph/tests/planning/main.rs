mod refusals;
mod topologies;
mod wiring;

use serde_json::{Value, json};
use tidemill_graph::plan::Plan;
use tidemill_graph::{JobGraph, PlanError, PlanOptions};

fn plan_with(operators: &[Value], options: &PlanOptions) -> Result<JobGraph, PlanError> {
    let text = json!({"version": 1, "sdk": {"language": "test", "version": "0"}, "jobs": [{"operators": operators}]});
    JobGraph::new(Plan::parse(&text.to_string())?.jobs.remove(0), options)
}

fn plan(operators: &[Value]) -> Result<JobGraph, PlanError> {
    plan_with(operators, &PlanOptions { cores: 2, ..PlanOptions::default() })
}

/// An input is an operator's number, or a whole input.
fn operator(name: &str, inputs: Value, kind: Value) -> Value {
    let inputs = inputs.as_array().unwrap().iter();
    let inputs: Vec<_> = inputs.map(|it| if it.is_number() { json!({"from": it}) } else { it.clone() }).collect();
    json!({"name": name, "inputs": inputs, "kind": kind})
}

fn by(partitioning: &str, from: usize) -> Value {
    json!({"from": from, "partitioning": partitioning})
}

fn source(name: &str) -> Value {
    let source = json!({"connector": {"files": {"path": "in"}}, "format": {"text": {}}, "type": "string"});
    operator(name, json!([]), json!({"source": source}))
}

fn map(name: &str, inputs: Value) -> Value {
    operator(name, inputs, json!({"function": {}}))
}

fn clock(from: usize) -> Value {
    operator("time", json!([from]), json!({"event-time": {"lag": 0}}))
}

fn window(from: usize, assigner: Value) -> Value {
    let window = json!({"assigner": assigner, "contents": {"aggregate": {"codec": "json", "any-order": true}}});
    operator("win", json!([by("hash", from)]), json!({"window": window}))
}

fn sink(name: &str, inputs: Value) -> Value {
    operator(name, inputs, json!({"sink": {"connector": {"print": {}}, "format": {"text": {}}, "codec": "text"}}))
}

trait Edit: Sized {
    /// `path` is members separated by slashes.
    fn with(self, path: &str, value: impl Into<Value>) -> Self;

    fn p(self, parallelism: u32) -> Self {
        self.with("parallelism", parallelism)
    }

    fn group(self, group: &str) -> Self {
        self.with("slot-sharing-group", group)
    }
}

impl Edit for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('/').fold(&mut self, |it, member| &mut it[member]) = value.into();
        self
    }
}

fn chains(graph: &JobGraph) -> String {
    let chains = graph.vertices.iter().map(|it| match it.slot_sharing_group.as_str() {
        "default" => format!("[{}]x{}", it.name, it.parallelism),
        group => format!("[{}]x{} @{group}", it.name, it.parallelism),
    });
    chains.collect::<Vec<_>>().join(" ")
}

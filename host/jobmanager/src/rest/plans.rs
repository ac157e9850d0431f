//! A job's plan, in Flink's shape and in our own. Both are spelled out here, since the planner's types may change.

use std::collections::BTreeMap;

use serde::Serialize;
use tidemill_graph::Edge;
use tidemill_protocol::{JobId, JobSpec};
use utoipa::ToSchema;

use super::{Empty, tasks};
use crate::Preview;

#[derive(Serialize, ToSchema)]
pub struct FlinkPlan {
    jid: String,
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    nodes: Vec<Node>,
}

#[derive(Serialize, ToSchema)]
struct Node {
    id: String,
    parallelism: u32,
    operator: &'static str,
    operator_strategy: &'static str,
    /// The vertex's name, as HTML.
    description: String,
    optimizer_properties: Empty,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inputs: Vec<NodeInput>,
}

#[derive(Serialize, ToSchema)]
struct NodeInput {
    num: usize,
    id: String,
    ship_strategy: String,
    exchange: &'static str,
}

impl FlinkPlan {
    pub fn new(job: JobId, JobSpec { name, graph, .. }: &JobSpec) -> Self {
        let input = |edge: &Edge| NodeInput {
            num: edge.input,
            id: tasks::vertex_id(graph, edge.from),
            ship_strategy: edge.partitioning.to_string().to_uppercase(),
            exchange: "pipelined_bounded",
        };
        let nodes = graph.vertices.iter().enumerate().map(|(index, vertex)| Node {
            id: tasks::vertex_id(graph, index),
            parallelism: vertex.parallelism,
            operator: "",
            operator_strategy: "",
            description: vertex.name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
            optimizer_properties: Empty {},
            inputs: graph.edges.iter().filter(|edge| edge.to == index).map(input).collect(),
        });
        Self { jid: job.to_string(), name: name.clone(), kind: "STREAMING", nodes: nodes.collect() }
    }
}

/// What a package would run.
#[derive(Default, Serialize, ToSchema)]
pub struct Plans {
    /// That of the first job, in Flink's shape.
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<FlinkPlan>,
    jobs: Vec<JobPlan>,
    /// The snapshot whose state the job can take over. If it cannot, the request is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    restore: Option<Restore>,
    /// The text that the arguments asked for. Then there are no jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    help: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Restore {
    from: String,
    notes: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct JobPlan {
    name: String,
    /// Upstream first.
    chains: Vec<Chain>,
    edges: Vec<ChainEdge>,
    subtasks: u32,
    slots: u32,
    slots_by_group: BTreeMap<String, u32>,
    max_parallelism: u32,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct Chain {
    name: String,
    operators: Vec<Operator>,
    parallelism: u32,
    slot_sharing_group: String,
}

#[derive(Serialize, ToSchema)]
struct Operator {
    name: String,
    id: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct ChainEdge {
    /// A place in `chains`, from 0.
    from: usize,
    to: usize,
    /// The name of the operator that sends.
    sender: String,
    partitioning: String,
    side_output: bool,
    second_input: bool,
    /// Whether rows are aggregated before they are sent.
    combined: bool,
}

impl From<Preview> for Plans {
    fn from(preview: Preview) -> Self {
        match preview {
            Preview::Help(text) => Self { help: Some(text), ..Self::default() },
            Preview::Jobs(jobs, verdict) => Self {
                plan: jobs.first().map(|job| FlinkPlan::new(JobId([0; 16]), job)),
                jobs: jobs.iter().map(|job| job_plan(job)).collect(),
                restore: verdict.map(|it| Restore { from: it.location, notes: it.notes }),
                help: None,
            },
        }
    }
}

fn job_plan(JobSpec { name, graph, .. }: &JobSpec) -> JobPlan {
    let chains = graph.vertices.iter().map(|vertex| {
        let operators = vertex.operators.iter().map(|&index| &graph.job.operators[index]);
        Chain {
            name: vertex.name.clone(),
            operators: operators.map(|it| Operator { name: it.name.clone(), id: it.id.clone() }).collect(),
            parallelism: vertex.parallelism,
            slot_sharing_group: vertex.slot_sharing_group.clone(),
        }
    });
    let edges = graph.edges.iter().map(|edge| {
        let input = &graph.head(edge.to).inputs[edge.input];
        ChainEdge {
            from: edge.from,
            to: edge.to,
            sender: graph.job.operators[input.from].name.clone(),
            partitioning: edge.partitioning.to_string(),
            side_output: input.output > 0,
            second_input: input.port > 0,
            combined: edge.combine,
        }
    });
    JobPlan {
        name: name.clone(),
        chains: chains.collect(),
        edges: edges.collect(),
        subtasks: graph.subtasks(),
        slots: graph.slots(),
        slots_by_group: graph.slots_by_group().into_iter().map(|(group, slots)| (group.into(), slots)).collect(),
        max_parallelism: graph.max_parallelism,
    }
}

//! Settles parallelisms, groups and partitionings, and joins operators into chains, by Flink's rules.

use crate::plan::{Assigner, Chaining, Contents, Input, Job, Kind, Operator, Partitioning, Source, SourceConnector};
use crate::{Edge, JobGraph, PlanError, Vertex, lineage, validate};

pub const DEFAULT_MAX_PARALLELISM: u32 = 128;
const DEFAULT_GROUP: &str = "default";
const MAX_SUBTASKS: u32 = 100_000;

/// What the configuration decides where the job does not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlanOptions {
    pub parallelism: Option<u32>,
    /// The parallelism if nobody states one. Unlike a stated one, it gives way to the job's max parallelism.
    pub cores: u32,
    pub max_parallelism: u32,
    pub chaining: bool,
    pub combiner: bool,
}

impl Default for PlanOptions {
    fn default() -> Self {
        Self { parallelism: None, cores: 1, max_parallelism: DEFAULT_MAX_PARALLELISM, chaining: true, combiner: true }
    }
}

/// What is settled for one operator.
struct Node<'a> {
    parallelism: u32,
    group: &'a str,
    /// Whether it lies between a source and its event-time operator, where records are still told apart by split.
    per_split: bool,
}

impl JobGraph {
    /// Checks the job and plans it. Every index in the result is in range.
    pub fn new(job: Job, options: &PlanOptions) -> Result<Self, PlanError> {
        validate::job(&job)?;
        let max_parallelism = job.max_parallelism.unwrap_or(options.max_parallelism);
        let nodes = settle(&job, options, max_parallelism)?;
        let (timed, may_idle) = (lineage::timed(&job), lineage::may_idle(&job));

        let (mut vertices, mut edges) = (Vec::<Vertex>::new(), Vec::new());
        let mut vertex_of = Vec::<usize>::with_capacity(nodes.len());
        let mut fused = vec![Vec::new(); nodes.len()];
        for (index, (operator, node)) in job.operators.iter().zip(&nodes).enumerate() {
            let partitionings = operator.inputs.iter().map(|input| partitioning(&job, &nodes, index, input));
            let partitionings = partitionings.collect::<Result<Vec<_>, _>>()?;
            if partitionings == [Partitioning::Forward] && may_chain(&job, &nodes, index, options) {
                let from = operator.inputs[0].from;
                vertex_of.push(vertex_of[from]);
                vertices[vertex_of[from]].operators.push(index);
                fused[from].push(index);
                continue;
            }
            let (to, combine) = (vertices.len(), options.combiner && !may_idle[index] && combines(&operator.kind));
            for (input, (&Input { from, .. }, partitioning)) in operator.inputs.iter().zip(partitionings).enumerate() {
                edges.push(Edge { from: vertex_of[from], to, input, partitioning, combine, timed: timed[from] });
            }
            vertex_of.push(to);
            vertices.push(Vertex {
                name: String::new(),
                operators: vec![index],
                parallelism: node.parallelism,
                slot_sharing_group: node.group.to_owned(),
            });
        }
        for vertex in &mut vertices {
            write_name(&job, &fused, vertex.operators[0], &mut vertex.name);
        }

        let graph = Self { job, vertices, edges, max_parallelism };
        match graph.subtasks() {
            ..=MAX_SUBTASKS => Ok(graph),
            subtasks => Err(PlanError(format!(
                "the job has {subtasks} subtasks, and at most {MAX_SUBTASKS} are allowed. Lower its parallelism"
            ))),
        }
    }
}

fn settle<'a>(job: &'a Job, options: &PlanOptions, max_parallelism: u32) -> Result<Vec<Node<'a>>, PlanError> {
    let default = job.parallelism.or(options.parallelism).unwrap_or(options.cores.min(max_parallelism));
    let leads_to_event_time = lineage::leads_to_event_time(job);
    let mut nodes = Vec::<Node>::with_capacity(job.operators.len());
    for (index, operator) in job.operators.iter().enumerate() {
        let sole_input = sole_input(operator);
        let per_split = leads_to_event_time[index]
            && sole_input.is_some_and(|from| match job.operators[from].kind {
                Kind::Source(_) | Kind::JobSource(_) => true,
                Kind::EventTime(_) => false,
                _ => nodes[from].per_split,
            });
        // A rebalance before the watermarks are made would let chance decide which rows are late.
        let follows = sole_input.filter(|_| per_split || matches!(operator.kind, Kind::EventTime(_)));
        let unstated = match operator.kind {
            Kind::Source(Source { connector: SourceConnector::Stdin {}, .. }) => 1,
            Kind::Source(_) | Kind::JobSource(_) => stated_by_clock(job, index).unwrap_or(default),
            _ => follows.map_or(default, |from| nodes[from].parallelism),
        };
        let parallelism = operator.parallelism.unwrap_or(unstated.min(operator.max_parallelism.unwrap_or(u32::MAX)));
        let own_source = follows.filter(|&from| is_clock_of(operator, &job.operators[from]));
        if let Some(source) = own_source
            && nodes[source].parallelism != parallelism
        {
            let problem = format!(
                "has parallelism {parallelism} and its source has {}, but the two run together so that each split has \
                 its own watermark. Set the parallelism on the source alone",
                nodes[source].parallelism
            );
            return Err(PlanError::at(index, operator, problem));
        }
        if !(1..=max_parallelism).contains(&parallelism) {
            let problem = format!(
                "has parallelism {parallelism}, and the job's max parallelism is {max_parallelism}. \
                 Choose one from 1 to {max_parallelism}, or raise pipeline.max-parallelism"
            );
            return Err(PlanError::at(index, operator, problem));
        }
        let group = group(operator, &nodes);
        if let Some(source) = own_source {
            nodes[source].group = group;
        }
        nodes.push(Node { parallelism, group, per_split });
    }
    Ok(nodes)
}

/// An event-time operator right after a source is a part of it, so a parallelism stated there holds for both.
fn stated_by_clock(job: &Job, source: usize) -> Option<u32> {
    let mut clocks = job.operators.iter().filter(|operator| matches!(operator.kind, Kind::EventTime(_)));
    clocks.find_map(|clock| clock.parallelism.filter(|_| sole_input(clock) == Some(source)))
}

/// The operator's input, if it has only one and does not repartition it.
fn sole_input(operator: &Operator) -> Option<usize> {
    match operator.inputs[..] {
        [Input { from, partitioning: None | Some(Partitioning::Forward), .. }] => Some(from),
        _ => None,
    }
}

fn group<'a>(operator: &'a Operator, nodes: &[Node<'a>]) -> &'a str {
    let mut upstream = operator.inputs.iter().map(|input| nodes[input.from].group);
    let agreed = upstream.next().filter(|&first| upstream.all(|group| group == first));
    operator.slot_sharing_group.as_deref().or(agreed).unwrap_or(DEFAULT_GROUP)
}

fn partitioning(job: &Job, nodes: &[Node], index: usize, input: &Input) -> Result<Partitioning, PlanError> {
    let (from, to) = (nodes[input.from].parallelism, nodes[index].parallelism);
    match input.partitioning {
        Some(Partitioning::Forward) if from != to => {
            let problem = format!(
                "has parallelism {to} and its input '{}' has {from}. Forward partitioning does not allow change of \
                 parallelism: make them equal, or use rebalance or rescale",
                job.operators[input.from].name
            );
            Err(PlanError::at(index, &job.operators[index], problem))
        }
        Some(stated) => Ok(stated),
        None if from == to => Ok(Partitioning::Forward),
        None => Ok(Partitioning::Rebalance),
    }
}

/// For an operator whose one input is forward.
fn may_chain(job: &Job, nodes: &[Node], index: usize, options: &PlanOptions) -> bool {
    let (operator, node) = (&job.operators[index], &nodes[index]);
    // Records wait in the host for their answers, and a guest takes records from the host only at the head of its chain.
    if matches!(operator.kind, Kind::Lookup(_)) {
        return false;
    }
    let from = operator.inputs[0].from;
    let upstream = &job.operators[from];
    // Watermarks are per split only within the source's chain, and turning chaining off should not change results.
    let enabled = node.per_split || (job.chaining && options.chaining);
    let hints_allow = operator.chaining == Chaining::Allowed && upstream.chaining != Chaining::Disabled;
    node.group == nodes[from].group && (is_clock_of(operator, upstream) || (enabled && hints_allow))
}

fn is_clock_of(operator: &Operator, upstream: &Operator) -> bool {
    upstream.kind.is_source() && matches!(operator.kind, Kind::EventTime(_))
}

fn combines(kind: &Kind) -> bool {
    let Kind::Window(window) = kind else { return false };
    matches!(window.assigner, Assigner::Tumbling { .. } | Assigner::EndOfInput {})
        && matches!(&window.contents, Contents::Aggregate(aggregate) if aggregate.any_order)
}

fn write_name(job: &Job, fused: &[Vec<usize>], operator: usize, name: &mut String) {
    name.push_str(&job.operators[operator].name);
    let branches = fused[operator].len() > 1;
    for (place, &next) in fused[operator].iter().enumerate() {
        name.push_str(match place {
            0 if branches => " > (",
            0 => " > ",
            _ => ", ",
        });
        write_name(job, fused, next, name);
    }
    if branches {
        name.push(')');
    }
}

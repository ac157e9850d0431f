//! `tidemill plan`: what a job becomes, for people or as JSON.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use tidemill_jobmanager::Preview;
use tidemill_protocol::JobSpec;

use crate::args::JobArgs;
use crate::job;
use crate::progress::count;
use crate::terminal;

pub fn show(job: &JobArgs, as_json: bool) -> Result<()> {
    // What `main` prints must not get into the plan.
    let loaded = job::load(job, Arc::new(|_, lines| terminal::log(lines)))?;
    let (jobs, verdict) = match loaded.manager.preview(&loaded.submit)? {
        Preview::Help(text) => return terminal::print(&format!("{}\n", text.trim_end())),
        Preview::Jobs(jobs, verdict) => (jobs, verdict.map(|it| (it.location, it.notes))),
    };
    let jobs = jobs.iter().map(Arc::as_ref);
    terminal::print(&if as_json {
        let mut plan = json!({ "jobs": jobs.map(json).collect::<Vec<_>>() });
        if let Some((location, notes)) = verdict {
            plan["restore"] = json!({"from": location, "notes": notes});
        }
        format!("{plan:#}\n")
    } else {
        let verdict = verdict.map(|(location, notes)| {
            let notes = notes.iter().map(|note| format!("note: {note}\n"));
            format!("The job can take over the state in {location}\n{}", notes.collect::<String>())
        });
        jobs.map(text).chain(verdict).collect::<Vec<_>>().join("\n")
    })
}

fn text(JobSpec { name, graph, .. }: &JobSpec) -> String {
    let chains = count(graph.vertices.len() as u64, "chain");
    let (subtasks, slots) = (count(graph.subtasks().into(), "subtask"), count(graph.slots().into(), "slot"));
    let mut lines = vec![format!("{name}: {chains}, {subtasks}, {slots}"), String::new()];
    let groups = graph.slots_by_group();
    let shows_groups = groups.keys().any(|&group| group != "default");
    for (index, vertex) in graph.vertices.iter().enumerate() {
        let group = if shows_groups { format!(" @{}", vertex.slot_sharing_group) } else { String::new() };
        lines.push(format!("{:>3}. [{}] x{}{group}", index + 1, vertex.name, vertex.parallelism));
        for edge in graph.edges.iter().filter(|edge| edge.to == index) {
            let input = &graph.head(index).inputs[edge.input];
            let sender = &graph.job.operators[input.from].name;
            let mut line = format!("       {} from {sender} in chain {}", edge.partitioning, edge.from + 1);
            let remarks =
                [(input.output > 0, "side output"), (input.port > 0, "second input"), (edge.combine, "combined")];
            line.extend(remarks.iter().filter(|(holds, _)| *holds).map(|(_, remark)| format!(", {remark}")));
            lines.push(line);
        }
    }
    if shows_groups {
        let slots: Vec<_> = groups.iter().map(|(group, slots)| format!("{slots} @{group}")).collect();
        lines.push(format!("\nSlots: {}", slots.join(", ")));
    }
    lines.join("\n") + "\n"
}

/// Spelled out here, since scripts rely on it and the planner's own types may change.
fn json(JobSpec { name, graph, .. }: &JobSpec) -> Value {
    let chains = graph.vertices.iter().map(|vertex| {
        let operators = vertex.operators.iter().map(|&index| &graph.job.operators[index]);
        json!({
            "name": vertex.name,
            "operators": operators.map(|it| json!({"name": it.name, "id": it.id})).collect::<Vec<_>>(),
            "parallelism": vertex.parallelism,
            "slot-sharing-group": vertex.slot_sharing_group,
        })
    });
    let edges = graph.edges.iter().map(
        |edge| json!({"from": edge.from, "to": edge.to, "partitioning": edge.partitioning, "combined": edge.combine}),
    );
    json!({
        "name": name,
        "chains": chains.collect::<Vec<_>>(),
        "edges": edges.collect::<Vec<_>>(),
        "subtasks": graph.subtasks(),
        "slots": graph.slots(),
        "slots-by-group": graph.slots_by_group(),
        "max-parallelism": graph.max_parallelism,
    })
}

//! `tidemill plan`: what a job becomes, for people or as JSON.

use anyhow::Result;
use tidemill_client::JobPlan;

use crate::args::{Cluster, Format, JobArgs};
use crate::progress::count;
use crate::{connect, job, terminal};

pub async fn show(cluster: &Cluster, job: &JobArgs, format: Format) -> Result<()> {
    let settings = job.settings()?;
    let client = match cluster.address(&settings) {
        Some(_) => cluster.connect(&job.config, settings)?,
        // What `main` prints must not get into the plan.
        None => connect::builder(settings).console(|_, lines| terminal::log(lines)).embedded()?,
    };
    let plan = client.plan(job::to_run(job.path())?.args(job.args())).await?;
    if let Some(help) = &plan.help {
        return terminal::print_help(help);
    }
    if format.json {
        return terminal::print(&(serde_json::to_string_pretty(&plan)? + "\n"));
    }
    let verdict = plan.restore.map(|restore| {
        let notes = restore.notes.iter().map(|note| format!("note: {note}\n"));
        format!("The job can take over the state in {}\n{}", restore.from, notes.collect::<String>())
    });
    terminal::print(&plan.jobs.iter().map(text).chain(verdict).collect::<Vec<_>>().join("\n"))
}

fn text(job: &JobPlan) -> String {
    let chains = count(job.chains.len() as u64, "chain");
    let (subtasks, slots) = (count(job.subtasks.into(), "subtask"), count(job.slots.into(), "slot"));
    let mut lines = vec![format!("{}: {chains}, {subtasks}, {slots}", job.name), String::new()];
    let shows_groups = job.slots_by_group.keys().any(|group| group != "default");
    for (index, chain) in job.chains.iter().enumerate() {
        let group = if shows_groups { format!(" @{}", chain.slot_sharing_group) } else { String::new() };
        lines.push(format!("{:>3}. [{}] x{}{group}", index + 1, chain.name, chain.parallelism));
        for edge in job.edges.iter().filter(|edge| edge.to == index) {
            let mut line = format!("       {} from {} in chain {}", edge.partitioning, edge.sender, edge.from + 1);
            let remarks =
                [(edge.side_output, "side output"), (edge.second_input, "second input"), (edge.combined, "combined")];
            line.extend(remarks.iter().filter(|(holds, _)| *holds).map(|(_, remark)| format!(", {remark}")));
            lines.push(line);
        }
    }
    if shows_groups {
        let slots: Vec<_> = job.slots_by_group.iter().map(|(group, slots)| format!("{slots} @{group}")).collect();
        lines.push(format!("\nSlots: {}", slots.join(", ")));
    }
    lines.join("\n") + "\n"
}

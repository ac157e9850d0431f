//! The task document, which tells a guest which of the job's operators to join up.

use serde_json::json;

use super::Clock;
use super::outputs::Outputs;
use crate::Task;

const VERSION: u32 = 1;
/// Of the slot's budget, for each entry that a combiner may hold. An entry is far smaller, as the rest needs room too.
const BUDGET_A_COMBINER_ENTRY: usize = 2048;
/// Of the slot's budget, for the changes to one state that a guest holds back.
const HELD_SHARE: usize = 32;

pub(super) fn describe(task: &Task, clocks: &[Clock], outputs: &Outputs) -> String {
    let vertex = task.vertex();
    let outputs = outputs.iter().map(|it| {
        let mut output = json!({"operator": it.operator, "input": it.input, "combine": it.combine});
        if let Some(&floor) = task.restore.as_ref().and_then(|restore| restore.floors.get(&it.operator)) {
            output["floor"] = floor.into();
        }
        output
    });
    json!({
        "version": VERSION,
        "job": task.job,
        "subtask": task.subtask,
        "parallelism": vertex.parallelism,
        "operators": vertex.operators,
        "clocks": clocks.iter().map(|clock| clock.operator).collect::<Vec<_>>(),
        "outputs": outputs.collect::<Vec<_>>(),
        "batch-records": task.settings.batch_records,
        "combiner-entries": (task.budget.limit() / BUDGET_A_COMBINER_ENTRY).max(1),
        "held-bytes": task.budget.limit() / HELD_SHARE,
    })
    .to_string()
}

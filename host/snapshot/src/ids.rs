//! The ids that state follows. Savepoints hold the made-up ones too, so their recipe can never change.

use std::collections::{BTreeSet, HashMap};

use tidemill_graph::plan::{Job, Kind, SinkConnector};

/// The id of each operator that has state, and `None` for the others.
///
/// An operator that was given none gets its name and a hash of its kind, its name, the ids of the nearest operators
/// upstream that need one, and how many before it have all those in common. So it survives a change of parallelism or
/// chaining and a new map or filter. Other changes give a new id, and a refusal, sooner than someone else's state.
pub fn operator_ids(job: &Job) -> Vec<Option<String>> {
    let (mut ids, mut twins) = (Vec::new(), HashMap::new());
    let mut nearest: Vec<BTreeSet<String>> = Vec::new();
    for operator in &job.operators {
        let upstream: BTreeSet<String> =
            operator.inputs.iter().flat_map(|it| nearest[it.from].iter().cloned()).collect();
        let has_state = needs_id(&operator.kind) || matches!(operator.kind, Kind::EventTime(_));
        let id = has_state.then(|| {
            operator.id.clone().unwrap_or_else(|| {
                let parts =
                    [kind_name(&operator.kind), &operator.name].into_iter().chain(upstream.iter().map(|it| &**it));
                let recipe = parts.collect::<Vec<_>>().join("\0");
                let twin = twins.entry(recipe.clone()).and_modify(|count| *count += 1).or_insert(0u32);
                let hash = xxhash_rust::xxh3::xxh3_64(format!("{recipe}\0{twin}").as_bytes());
                format!("{}-{:012x}", operator.name, hash >> 16)
            })
        });
        nearest.push(id.clone().filter(|_| needs_id(&operator.kind)).map_or(upstream, |id| [id].into()));
        ids.push(id);
    }
    ids
}

/// Whether losing the operator's state would change the job's results. An event-time operator's watermark is not such.
pub fn needs_id(kind: &Kind) -> bool {
    match kind {
        Kind::Source(_) | Kind::JobSource(_) | Kind::Process(_) | Kind::Window(_) | Kind::IntervalJoin(_) => true,
        Kind::Function(function) => !function.states.is_empty(),
        Kind::Sink(sink) => !matches!(sink.connector, SinkConnector::Print { .. } | SinkConnector::Postgres(_)),
        Kind::EventTime(_) | Kind::Lookup(_) => false,
    }
}

pub(crate) fn kind_name(kind: &Kind) -> &'static str {
    match kind {
        Kind::Source(_) => "source",
        Kind::JobSource(_) => "job-source",
        Kind::Function(_) => "function",
        Kind::EventTime(_) => "event-time",
        Kind::Process(_) => "process",
        Kind::Window(_) => "window",
        Kind::IntervalJoin(_) => "interval-join",
        Kind::Lookup(_) => "lookup",
        Kind::Sink(_) => "sink",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ids(operators: Value) -> Vec<Option<String>> {
        operator_ids(&serde_json::from_value(json!({"operators": operators})).unwrap())
    }

    #[test]
    fn made_up_ids_are_pinned_and_survive_a_new_map() {
        let source = json!({"name": "read", "kind": {"job-source": {"splits": []}}});
        let process = |from| json!({"name": "count", "inputs": [{"from": from}], "kind": {"process": {}}});
        let map = json!({"name": "map", "inputs": [{"from": 0}], "kind": {"function": {}}});

        let before = ids(json!([source, process(0), process(0)]));
        let pinned = ["read-a9c43e5e83ef", "count-8fe894b807a2", "count-b5e6688f6aa8"];
        assert_eq!(before, pinned.map(|id| Some(id.to_owned())));
        assert_eq!(ids(json!([source, map, process(1)])), [before[0].clone(), None, before[1].clone()]);
        assert_ne!(ids(json!([source, process(0), process(1)]))[2], before[2]);
    }
}

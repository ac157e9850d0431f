//! All that is checked and settled before a job runs. Everything here blocks.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidemill_graph::JobGraph;
use tidemill_graph::plan::{Kind, SourceConnector};
use tidemill_protocol::{JobId, JobSpec};
use tidemill_snapshot::{Assignment, SHARED, Snapshot, needs_id, operator_ids};
use tidemill_storage::Storage;

use crate::keeper::Keeper;
use crate::machine::{Origin, Restored, Submission};
use crate::shelf::{self, Claim, Shelf};
use crate::{CheckpointTiming, Error, Notify, RestartStrategy, Restore, splits};

/// How a job keeps its state, and gets over failures.
#[derive(Clone, Debug)]
pub struct Recovery {
    /// Each job has a folder in it. Without one, a job takes no checkpoints.
    pub checkpoint_dir: Option<String>,
    /// Where savepoints go unless a request says.
    pub savepoint_dir: Option<String>,
    pub timing: CheckpointTiming,
    /// At least 1.
    pub retained: usize,
    pub restarts: RestartStrategy,
}

pub fn prepare(
    spec: &Arc<JobSpec>,
    recovery: &Recovery,
    restore: Option<Restore>,
    storage: &Storage,
    notify: &Notify,
) -> Result<(Submission, Keeper), Error> {
    let graph = &spec.graph;
    let restored = restore.as_ref().map(|it| it.assign(graph).map(|to| (&it.snapshot, to))).transpose()?;
    if let Some((snapshot, assignment)) = &restored {
        notify(&format!("Resuming {} from {}", spec.name, snapshot.location()));
        assignment.notes.iter().for_each(|note| notify(&format!("note: {note}")));
    }
    let takes_over = restore.as_ref().is_some_and(|it| it.takeover.is_some());
    let origin = origin(graph, restored, takes_over, storage)?;
    for operator in &graph.job.operators {
        if let Kind::Sink(sink) = &operator.kind {
            let checked = tidemill_connectors::check_sink(sink, storage);
            checked.map_err(|cause| Error::Connector { operator: operator.name.clone(), cause })?;
        }
    }

    let new_id = JobId(fastrand::u128(..).to_be_bytes());
    let (id, claim) = match (restore.and_then(|it| it.takeover), &recovery.checkpoint_dir) {
        (Some((id, claim)), _) => (id, Some(claim)),
        (None, Some(dir)) => (new_id, Some(Claim::new(storage.folder(dir)?.child(&new_id.to_string()))?)),
        (None, None) => (new_id, None),
    };
    let (shelf, highest) = claim.map(|claim| Shelf::open(claim, recovery.retained)).transpose()?.unzip();
    if shelf.is_some() {
        warn_of_made_up_ids(spec, notify);
    }
    let replays = can_replay(graph);
    if !replays && (shelf.is_some() || recovery.restarts != RestartStrategy::None) {
        let name = &spec.name;
        notify(&format!(
            "warning: {name} reads standard input or a pipe, which cannot be read again, so it will not restart"
        ));
    }
    let submission = Submission {
        id,
        spec: spec.clone(),
        shared: shelf.as_ref().map(|shelf| shelf.folder().child(SHARED).location()),
        last_number: highest.max(origin.restored.as_ref().map(|it| it.number)).unwrap_or(0),
        origin: origin.clone(),
        timing: recovery.timing,
        restarts: if replays { recovery.restarts } else { RestartStrategy::None },
    };
    let keeper =
        Keeper { job: id, spec: spec.clone(), storage: storage.clone(), shelf, origin, notify: notify.clone() };
    if takes_over {
        // Its output is about to be published, and the run that wrote it may have died before it was durable.
        keeper.shelf.iter().filter_map(Shelf::latest).try_for_each(shelf::write)?;
        keeper.sweep_sinks();
    }
    keeper.sweep_abandoned();
    Ok((submission, keeper))
}

/// Lists the input of the sources that are not restored. `is_own` is whether the snapshot is in the job's folder.
pub fn origin(
    graph: &JobGraph,
    restored: Option<(&Snapshot, Assignment)>,
    is_own: bool,
    storage: &Storage,
) -> Result<Origin, Error> {
    let mut splits = BTreeMap::new();
    for (index, vertex) in graph.vertices.iter().enumerate() {
        if restored.as_ref().is_none_or(|(_, assignment)| !assignment.restores(vertex.operators[0])) {
            let listed = splits::list(graph, index, storage);
            let listed =
                listed.map_err(|cause| Error::Connector { operator: graph.head(index).name.clone(), cause })?;
            splits.extend(splits::deal(listed, index, vertex.parallelism));
        }
    }
    let restored = restored.map(|(snapshot, assignment)| {
        let (number, kind) = (snapshot.metadata.number, snapshot.metadata.kind);
        Arc::new(Restored { number, kind, location: snapshot.location(), is_own, assignment })
    });
    Ok(Origin { splits, restored })
}

/// Whether the job's input can be read a second time, which standard input and pipes cannot.
pub fn can_replay(graph: &JobGraph) -> bool {
    graph.job.operators.iter().all(|operator| match &operator.kind {
        Kind::Source(source) => match &source.connector {
            SourceConnector::Stdin {} => false,
            SourceConnector::Files { path, .. } => {
                std::fs::metadata(path).ok().is_none_or(|it| it.is_file() || it.is_dir())
            }
        },
        _ => true,
    })
}

fn warn_of_made_up_ids(spec: &JobSpec, notify: &Notify) {
    let operators = spec.graph.job.operators.iter().zip(operator_ids(&spec.graph.job));
    let unnamed = operators.filter(|(operator, _)| operator.id.is_none() && needs_id(&operator.kind));
    let ids: Vec<_> = unnamed.filter_map(|(operator, id)| Some(format!("'{}' is {}", operator.name, id?))).collect();
    if !ids.is_empty() {
        notify(&format!(
            "warning: {} has operators with state but no id. Give each one, or a change to the job may part it from its \
             state. Until then {}",
            spec.name,
            ids.join(", ")
        ));
    }
}

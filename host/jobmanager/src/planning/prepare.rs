//! All that is checked and settled before a job runs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use tidemill_config::RestartStrategy;
use tidemill_graph::JobGraph;
use tidemill_graph::plan::{Delivery, Kind, Sink, SinkConnector, SourceConnector};
use tidemill_protocol::JobSpec;
use tidemill_snapshot::{Assignment, SHARED, Snapshot, needs_id, operator_ids};
use tidemill_storage::Storage;

use super::{Launch, splits};
use crate::checkpoints::shelf::{self, Claim, Shelf};
use crate::checkpoints::{Keeper, Restore};
use crate::data::Listed;
use crate::job::Log;
use crate::machine::{Origin, Restored};
use crate::{Error, Mode};

const NO_CHECKPOINTS: &str = "exactly-once output waits in checkpoints, and the job takes none. Set \
                              execution.checkpointing.dir and execution.checkpointing.interval, or write at least once";

/// A job that holds its checkpoint folder, and lacks only a JobMaster.
pub struct Prepared {
    pub keeper: Keeper,
    /// The folder for the runs of its checkpoints, if it takes any.
    pub shared: Option<String>,
    pub last_number: u64,
    pub restarts: RestartStrategy,
}

/// Adds to the record the input that it lists.
pub fn prepare(launch: &mut Launch, restore: Option<Restore>, mode: Mode, log: &Arc<Log>) -> Result<Prepared, Error> {
    let (spec, storage) = (&launch.spec, &launch.storage);
    let (config, graph) = (&launch.config, &spec.graph);
    let restored = restore.as_ref().map(|it| it.assign(graph).map(|to| (&it.snapshot, to))).transpose()?;
    if let Some((snapshot, assignment)) = &restored {
        log.notice(&format!("Resuming {} from {}", spec.name, snapshot.location()));
        assignment.notes.iter().for_each(|note| log.notice(&format!("note: {note}")));
    }
    let takes_over = restore.as_ref().is_some_and(|it| it.takeover.is_some());
    let origin = origin(graph, restored, takes_over, &mut launch.record.splits, storage)?;
    check_connectors(launch)?;

    let claim = match restore.and_then(|it| it.takeover) {
        Some((_, claim)) => Some(claim),
        None => launch.checkpoint_folder()?.map(|folder| Claim::with(folder, &launch.latest)).transpose()?,
    };
    let (shelf, highest) = claim.map(|claim| Shelf::open(claim, config.retained as usize)).transpose()?.unzip();
    if let Some(latest) = shelf.as_ref().and_then(Shelf::latest).filter(|_| !takes_over) {
        return Err(Error::Conflict(format!(
            "an earlier job with this id has left {}. Give another id",
            latest.location()
        )));
    }
    // On S3 no lock kept the job from going on after its checkpoint was picked.
    let latest = shelf.as_ref().and_then(Shelf::latest).map(|it| it.metadata.number);
    if takes_over && latest != origin.restored.as_ref().map(|it| it.number) {
        return Err(Error::Conflict("the job has taken a later checkpoint meanwhile. Try again".into()));
    }
    if shelf.is_some() {
        warn_of_made_up_ids(spec, log);
    }
    let (replays, restarts) = (can_replay(graph), config.restarts(mode == Mode::Embedded));
    if !replays && (shelf.is_some() || restarts != RestartStrategy::None) {
        let name = &spec.name;
        log.notice(&format!(
            "warning: {name} reads standard input or a pipe, which cannot be read again, so it will not restart"
        ));
    }
    let shared = shelf.as_ref().map(|shelf| shelf.folder().child(SHARED).location());
    let last_number = highest.max(origin.restored.as_ref().map(|it| it.number)).unwrap_or(0);
    let (job, latest) = (launch.record.id, launch.latest.clone());
    let keeper = Keeper { job, spec: spec.clone(), storage: storage.clone(), latest, shelf, origin, log: log.clone() };
    if takes_over {
        // Its output is about to be published, and the run that wrote it may have died before it was durable.
        keeper.shelf.iter().filter_map(Shelf::latest).try_for_each(shelf::write)?;
        keeper.sweep_sinks();
    }
    // On a cluster, a job without a checkpoint may be one that is about to be resumed.
    if mode == Mode::Embedded {
        keeper.sweep_abandoned();
    }
    Ok(Prepared { keeper, shared, last_number, restarts: if replays { restarts } else { RestartStrategy::None } })
}

/// Finds what would stop the job's connectors, but for its sources, which are checked by being listed.
pub fn check_connectors(launch: &Launch) -> Result<(), Error> {
    let storage = &launch.storage;
    for operator in &launch.spec.graph.job.operators {
        let checked = match &operator.kind {
            Kind::Sink(sink) if needs_checkpoints(sink) && launch.config.checkpoint_dir.is_none() => {
                Err(tidemill_connectors::Error::Failed(NO_CHECKPOINTS.into()))
            }
            Kind::Sink(sink) => tidemill_connectors::check_sink(sink, storage),
            Kind::Lookup(lookup) => tidemill_connectors::check_lookup(lookup, storage),
            _ => Ok(()),
        };
        checked.map_err(|cause| Error::Connector { operator: operator.name.clone(), cause })?;
    }
    Ok(())
}

fn needs_checkpoints(sink: &Sink) -> bool {
    matches!(&sink.connector, SinkConnector::Kafka(topic) if topic.delivery == Delivery::ExactlyOnce)
}

/// Lists the input of the sources that are neither restored nor `listed` already. `is_own` is whether the snapshot is
/// in the job's folder.
pub fn origin(
    graph: &JobGraph,
    restored: Option<(&Snapshot, Assignment)>,
    is_own: bool,
    listed: &mut Listed,
    storage: &Storage,
) -> Result<Origin, Error> {
    let mut splits = BTreeMap::new();
    for (index, vertex) in graph.vertices.iter().enumerate() {
        if restored.as_ref().is_none_or(|(_, assignment)| !assignment.restores(vertex.operators[0])) {
            let refused = |cause| Error::Connector { operator: graph.head(index).name.clone(), cause };
            let input = match listed.entry(vertex.operators[0]) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(_) if !graph.head(index).kind.is_source() => continue,
                Entry::Vacant(place) => place.insert(splits::list(graph, index, storage).map_err(refused)?.into()),
            };
            splits.extend(splits::deal(input.to_vec(), index, vertex.parallelism));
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
            SourceConnector::Kafka(_) => true,
            SourceConnector::Files { path, .. } => {
                std::fs::metadata(path).ok().is_none_or(|it| it.is_file() || it.is_dir())
            }
        },
        _ => true,
    })
}

fn warn_of_made_up_ids(spec: &JobSpec, log: &Log) {
    let operators = spec.graph.job.operators.iter().zip(operator_ids(&spec.graph.job));
    let unnamed = operators.filter(|(operator, _)| operator.id.is_none() && needs_id(&operator.kind));
    let ids: Vec<_> = unnamed.filter_map(|(operator, id)| Some(format!("'{}' is {}", operator.name, id?))).collect();
    if !ids.is_empty() {
        log.notice(&format!(
            "warning: {} has operators with state but no id. Give each one, or a change to the job may part it from its \
             state. Until then {}",
            spec.name,
            ids.join(", ")
        ));
    }
}

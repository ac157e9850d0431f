//! Points sources and sinks at JSON Lines files, so that a test can give a job records and read its results.

use std::collections::BTreeMap;

use tidemill_graph::plan::{Format, Kind, Operator, Plan, SinkConnector, SourceConnector};

use crate::Error;

pub fn sources(plan: &mut Plan, files: &BTreeMap<String, String>) -> Result<(), Error> {
    for (id, file) in files {
        let operator = find(plan, "source", id, |kind| matches!(kind, Kind::Source(_)))?;
        if let Kind::Source(source) = &mut operator.kind {
            if matches!(source.connector, SourceConnector::Stdin {}) {
                // The job under test keeps its shape.
                operator.parallelism = Some(1);
            }
            source.connector = SourceConnector::files(file.clone());
            source.format = Format::JsonLines {};
        }
    }
    Ok(())
}

pub fn sinks(plan: &mut Plan, folders: &BTreeMap<String, String>) -> Result<(), Error> {
    for (id, folder) in folders {
        if let Kind::Sink(sink) = &mut find(plan, "sink", id, |kind| matches!(kind, Kind::Sink(_)))?.kind {
            sink.connector = SinkConnector::files(folder.clone());
            sink.format = Format::JsonLines {};
        }
    }
    Ok(())
}

/// The one operator with that id or, if none has it, with that name.
fn find<'a>(plan: &'a mut Plan, role: &str, id: &str, fits: fn(&Kind) -> bool) -> Result<&'a mut Operator, Error> {
    let operators = plan.jobs.iter_mut().flat_map(|job| &mut job.operators);
    let mut candidates: Vec<_> = operators.filter(|operator| fits(&operator.kind)).collect();
    let labels: Vec<_> = candidates.iter().map(|it| format!("'{}'", it.id.as_ref().unwrap_or(&it.name))).collect();
    let has_id = |operator: &Operator| operator.id.as_deref() == Some(id);
    let by_id = candidates.iter().any(|operator| has_id(operator));
    candidates.retain(|operator| if by_id { has_id(operator) } else { operator.name == id });

    let problem = match candidates.len() {
        1 => return Ok(candidates.remove(0)),
        0 if labels.is_empty() => format!("names no {role}: the job has none that is a connector"),
        0 => format!("names no {role}. The job has {}", labels.join(", ")),
        count => format!("names {count} {role}s. Give each its own id in the job"),
    };
    Err(Error::Invalid(format!("pipeline.replace-{role}.{id} {problem}")))
}

//! Checks a plan, which comes from a guest, so that the rest of the host can index by it.

/// Returns the formatted problem unless the condition holds.
macro_rules! require {
    ($condition:expr, $($problem:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($problem)+));
        }
    };
}

mod kafka;
mod services;
mod settings;
mod wiring;

use std::collections::HashSet;

use serde::Deserialize;

use crate::plan::{Job, Kind, Operator, Plan, Source, SourceConnector, VERSION};
use crate::{PlanError, lineage};

/// The most key groups, and so the highest parallelism, that a job may have.
pub const MAX_PARALLELISM: u32 = 32_768;
const MAX_PLAN_BYTES: usize = 16 << 20;
const MAX_JOBS: usize = 64;
const MAX_OPERATORS: usize = 1_000;
const MAX_EDGES: usize = 10_000;
const MAX_NAME_BYTES: usize = 256;

/// The error is the rest of a sentence whose subject is the job or the operator.
type Check = Result<(), String>;

impl Plan {
    /// Reads and checks the text that a job's `main` returned.
    pub fn parse(text: &str) -> Result<Self, PlanError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let malformed =
            |error| PlanError(format!("the job's plan is malformed: {error}. Rebuild it with tidemill build"));

        if text.len() > MAX_PLAN_BYTES {
            return Err(PlanError(format!(
                "the job's plan takes {} bytes, and at most {} MiB are allowed. Give it fewer splits or smaller types",
                text.len(),
                MAX_PLAN_BYTES >> 20
            )));
        }
        // The version comes first, as another version's members would only give a confusing error.
        let Versioned { version } = serde_json::from_str(text).map_err(malformed)?;
        if version != u64::from(VERSION) {
            return Err(PlanError(format!(
                "the job's plan has version {version}, and this Tidemill reads version {VERSION}. \
                 Rebuild the job with this Tidemill's SDK, or run it on the Tidemill that built it"
            )));
        }
        let plan: Self = serde_json::from_str(text).map_err(malformed)?;
        jobs(&plan).map_err(|problem| PlanError(format!("the job's main {problem}")))?;
        plan.jobs.iter().try_for_each(job)?;
        Ok(plan)
    }
}

fn jobs(plan: &Plan) -> Check {
    let count = plan.jobs.len();
    require!(count > 0, "defines no job. Read a source and write it to a sink");
    require!(count <= MAX_JOBS, "defines {count} jobs, and at most {MAX_JOBS} are allowed. Split the package");
    let readers = plan.jobs.iter().flat_map(|job| &job.operators).filter(|operator| reads_stdin(operator)).count();
    require!(readers <= 1, "reads standard input {readers} times. Read it once, and use that stream wherever needed");
    Ok(())
}

pub fn job(job: &Job) -> Result<(), PlanError> {
    outline(job).map_err(|problem| PlanError(format!("the job {problem}")))?;
    let mut ids = HashSet::new();
    each(job, |index, operator| {
        identity(operator, &mut ids)?;
        parallelism(operator)?;
        wiring::inputs(operator, &job.operators[..index])?;
        settings::check(&operator.kind)
    })?;
    let timed = lineage::timed(job);
    each(job, |_, operator| {
        wiring::event_time(job, operator, &timed)?;
        wiring::broadcast_wait(job, operator)
    })
}

fn each<'a>(job: &'a Job, mut check: impl FnMut(usize, &'a Operator) -> Check) -> Result<(), PlanError> {
    let mut operators = job.operators.iter().enumerate();
    operators.try_for_each(|(index, it)| check(index, it).map_err(|problem| PlanError::at(index, it, problem)))
}

fn outline(job: &Job) -> Check {
    let operators = job.operators.len();
    require!(operators > 0, "has no operators. Read a source and write it to a sink");
    require!(
        operators <= MAX_OPERATORS,
        "has {operators} operators, and at most {MAX_OPERATORS} are allowed. Split it"
    );
    let edges: usize = job.operators.iter().map(|operator| operator.inputs.len()).sum();
    require!(edges <= MAX_EDGES, "has {edges} edges, and at most {MAX_EDGES} are allowed. Split it");
    name("a name", job.name.as_deref())?;
    // Checked here since every later message quotes them.
    job.operators.iter().try_for_each(|operator| name("an operator with a name", Some(&operator.name)))?;
    width("parallelism", job.parallelism)?;
    width("max parallelism", job.max_parallelism)
}

fn identity<'a>(operator: &'a Operator, ids: &mut HashSet<&'a str>) -> Check {
    name("a slot-sharing group with a name", operator.slot_sharing_group.as_deref())?;
    name("an id", operator.id.as_deref())?;
    if let Some(id) = &operator.id {
        require!(ids.insert(id), "has the id '{id}', as an earlier operator does. Give each its own");
    }
    Ok(())
}

fn parallelism(operator: &Operator) -> Check {
    width("parallelism", operator.parallelism)?;
    width("max parallelism", operator.max_parallelism)?;
    let Some(stated) = operator.parallelism else { return Ok(()) };
    let cap = operator.max_parallelism.unwrap_or(MAX_PARALLELISM);
    require!(stated <= cap, "has parallelism {stated}, above its max parallelism {cap}. Lower one or raise the other");
    require!(
        stated == 1 || !reads_stdin(operator),
        "has parallelism {stated}, but only one subtask can read standard input. Set it on the next operator instead"
    );
    Ok(())
}

fn width(what: &str, value: Option<u32>) -> Check {
    let Some(value) = value else { return Ok(()) };
    require!((1..=MAX_PARALLELISM).contains(&value), "has {what} {value}. Choose one from 1 to {MAX_PARALLELISM}");
    Ok(())
}

fn name(what: &str, name: Option<&str>) -> Check {
    let Some(name) = name else { return Ok(()) };
    let bytes = name.len();
    require!((1..=MAX_NAME_BYTES).contains(&bytes), "has {what} of {bytes} bytes. Use from 1 to {MAX_NAME_BYTES}");
    require!(!name.contains(char::is_control), "has {what} that holds a control character, {name:?}. Remove it");
    Ok(())
}

fn reads_stdin(operator: &Operator) -> bool {
    matches!(operator.kind, Kind::Source(Source { connector: SourceConnector::Stdin {}, .. }))
}

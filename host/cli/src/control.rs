//! The commands that list and steer jobs.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};
use tidemill_client::{State, Summary};

use crate::args::{CancelArgs, Format, ListArgs, SavepointArgs, Server, StopArgs, Target, UpgradeArgs};
use crate::connect::{self, absolute};
use crate::job;
use crate::terminal::note;

pub async fn list(ListArgs { server, running, scheduled, all }: &ListArgs) -> Result<()> {
    let mut jobs = server.connect()?.list().await?;
    jobs.retain(|job| match job.state {
        _ if *all => true,
        State::Created => *scheduled || !running,
        state => !state.has_ended() && (*running || !scheduled),
    });
    let line = |job: &Summary| {
        let started = Timestamp::from_millisecond(job.start_time).unwrap_or_default();
        let waiting = job.waiting.as_ref().map(|why| format!(", waiting: {why}")).unwrap_or_default();
        // A name is a stranger's text, and must not steer the terminal or pass for another line.
        let name = job.name.replace(char::is_control, "\u{fffd}");
        format!("{started:.0} : {} : {name} ({}){waiting}\n", job.id, job.state)
    };
    if jobs.is_empty() && !server.format.json {
        note(if *scheduled && !running && !all { "No scheduled jobs" } else { "No running jobs" });
    }
    server.format.report(&jobs.iter().map(line).collect::<String>(), &json!({"jobs": jobs}))
}

pub async fn savepoint(SavepointArgs { server, job_id, dir, dispose, options }: &SavepointArgs) -> Result<()> {
    if let Some(location) = dispose {
        return self::dispose(server, location).await;
    }
    let (id, dir) = (job_id.context("name the job")?.to_string(), dir.as_deref().map(absolute).transpose()?);
    if options.detached {
        return trigger(server, &format!("/jobs/{id}/savepoints"), json!({"target-directory": dir})).await;
    }
    let taken = server.connect()?.job(&id).await?.savepoint(dir.as_deref()).await;
    saved(server.format, &id, &taken.context("no savepoint was taken")?)
}

pub async fn stop(StopArgs { target, savepoint_path, drain, options }: &StopArgs) -> Result<()> {
    let dir = savepoint_path.as_deref().map(absolute).transpose()?;
    if options.detached {
        let path = format!("/jobs/{}/stop", target.job_id);
        return trigger(&target.server, &path, json!({"targetDirectory": dir, "drain": drain})).await;
    }
    stop_at(target, dir.as_deref(), *drain).await
}

async fn stop_at(target: &Target, dir: Option<&str>, drain: bool) -> Result<()> {
    let job = target.find().await?;
    let stopped = if drain { job.drain(dir).await } else { job.stop(dir).await };
    saved(target.server.format, job.id(), &stopped.context("the job could not be stopped with a savepoint")?)
}

fn saved(format: Format, id: &str, location: &str) -> Result<()> {
    format.report(&format!("Savepoint completed. Path: {location}\n"), &json!({"id": id, "savepoint": location}))
}

async fn trigger(server: &Server, path: &str, body: Value) -> Result<()> {
    let answer = server.connect()?.call(path, Some(body)).await?;
    let id = answer["request-id"].as_str().context("the JobManager gave the request no id")?;
    server.format.report(&format!("Savepoint requested. Trigger id: {id}\n"), &answer)
}

/// Needs no cluster unless one is named.
async fn dispose(server: &Server, location: &str) -> Result<()> {
    let (settings, location) = (server.config.read()?, absolute(location)?);
    let is_remote = server.cluster.address(&settings).is_some();
    let client = if is_remote { server.connect()? } else { connect::builder(settings).embedded()? };
    client.dispose_savepoint(&location).await?;
    server.format.report(&format!("Savepoint '{location}' disposed.\n"), &json!({"disposed": location}))
}

pub async fn checkpoint(target: &Target) -> Result<()> {
    let (number, id) = (target.find().await?.checkpoint().await.context("no checkpoint was taken")?, target.job_id);
    let text = format!("Checkpoint {number} for job {id} completed.\n");
    target.server.format.report(&text, &json!({"id": id, "checkpoint": number}))
}

pub async fn cancel(CancelArgs { target, with_savepoint }: &CancelArgs) -> Result<()> {
    if let Some(dir) = with_savepoint {
        return stop_at(target, dir.as_deref().map(absolute).transpose()?.as_deref(), false).await;
    }
    target.find().await?.cancel().await?;
    target.server.format.report(&format!("Cancelled job {}.\n", target.job_id), &json!({"id": target.job_id}))
}

pub async fn rescale(target: &Target, parallelism: u32) -> Result<()> {
    target.find().await?.rescale(parallelism).await?;
    let text = format!("Rescaled job {} to parallelism {parallelism}.\n", target.job_id);
    target.server.format.report(&text, &json!({"id": target.job_id, "parallelism": parallelism}))
}

pub async fn upgrade(args: &UpgradeArgs) -> Result<()> {
    let (Target { server, job_id }, (path, job_args)) = (&args.target, args.job_and_args.split_at(1));
    let old = server.cluster.connect(&server.config, args.settings()?)?.job(&job_id.to_string()).await?;
    let run = job::to_run(path[0].as_ref())?;
    let run = if job_args.is_empty() && !args.no_args { run } else { run.args(job_args) };
    let upgraded = old.upgrade(run, args.savepoint_path.as_deref().map(absolute).transpose()?.as_deref()).await?;
    let (id, savepoint) = (upgraded.job.id(), &upgraded.savepoint);
    let text = format!("Savepoint completed. Path: {savepoint}\nJob has been submitted with JobID {id}\n");
    server.format.report(&text, &json!({"id": id, "savepoint": savepoint}))
}

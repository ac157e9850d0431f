//! `tidemill list`, `savepoint`, `checkpoint`, `stop` and `cancel`.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};
use tidemill_snapshot::{METADATA, Snapshot, SnapshotKind};

use crate::args::{ConfigArgs, Server, Target};
use crate::client::Client;
use crate::job;
use crate::terminal::{note, print};

pub fn list(server: &Server, only_running: bool, all: bool) -> Result<()> {
    let overview = Client::new(server)?.call(Method::GET, "/jobs/overview", None)?;
    let is_shown = |job: &&Value| match text(&job["state"]) {
        "FINISHED" | "FAILED" | "CANCELED" => all,
        "CREATED" => all || !only_running,
        _ => true,
    };
    let line = |job: &Value| {
        let started =
            job["start-time"].as_i64().and_then(|it| Timestamp::from_millisecond(it).ok()).unwrap_or_default();
        format!("{started:.0} : {} : {} ({})\n", text(&job["jid"]), text(&job["name"]), text(&job["state"]))
    };
    let lines: String = overview["jobs"].as_array().into_iter().flatten().filter(is_shown).map(line).collect();
    if lines.is_empty() {
        note("No running jobs");
    }
    print(&lines)
}

pub fn savepoint(target: &Target, dir: Option<&str>) -> Result<()> {
    save(target, "savepoints", json!({"target-directory": dir.map(absolute).transpose()?}))
        .context("no savepoint was taken")
}

pub fn stop(target: &Target, dir: Option<&str>, drain: bool) -> Result<()> {
    let body = json!({"targetDirectory": dir.map(absolute).transpose()?, "drain": drain});
    save(target, "stop", body).context("the job could not be stopped with a savepoint")
}

fn save(Target { server, job_id }: &Target, route: &str, body: Value) -> Result<()> {
    let (path, results) = (format!("/jobs/{job_id}/{route}"), format!("/jobs/{job_id}/savepoints"));
    let saved = Client::new(server)?.operate(&path, body, &results)?;
    print(&format!("Savepoint completed. Path: {}\n", text(&saved["location"])))
}

pub fn checkpoint(Target { server, job_id }: &Target) -> Result<()> {
    let path = format!("/jobs/{job_id}/checkpoints");
    let taken = Client::new(server)?.operate(&path, json!({}), &path).context("no checkpoint was taken")?;
    print(&format!("Checkpoint {} for job {job_id} completed.\n", taken["checkpointId"]))
}

pub fn cancel(Target { server, job_id }: &Target) -> Result<()> {
    Client::new(server)?.call(Method::PATCH, &format!("/jobs/{job_id}?mode=cancel"), None)?;
    print(&format!("Cancelled job {job_id}.\n"))
}

pub fn dispose(location: &str, config: &ConfigArgs) -> Result<()> {
    let runtime = job::runtime()?;
    let folder = config.load()?.storage(runtime.handle()).folder(location)?;
    let folder = if folder.name() == METADATA { folder.parent() } else { folder };
    let location = folder.location();
    let snapshot = Snapshot::at(&folder)?.with_context(|| format!("there is no savepoint at {location}"))?;
    ensure!(
        snapshot.metadata.kind == SnapshotKind::Savepoint,
        "{location} is a checkpoint, which shares its files with others. To be rid of them all, delete {}",
        folder.parent().location()
    );
    snapshot.dispose()?;
    print(&format!("Savepoint '{location}' disposed.\n"))
}

/// The job may run in another folder than this command.
fn absolute(location: &str) -> Result<String> {
    let is_url = location.contains("://") || location.starts_with("file:");
    Ok(if is_url { location.into() } else { std::path::absolute(location)?.display().to_string() })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn run(server: &Server, job: &crate::args::JobArgs, is_detached: bool) -> Result<()> {
    let mut settings = job.settings()?;
    settings.retain(|key, _| tidemill_config::scope(key).ok() != Some(tidemill_config::Scope::Process));
    let client = Client::new(server)?;
    let uploaded = client.upload(job::package_name(job.path()), job::read(job.path())?)?;
    let (jar, body) = (
        text(&uploaded["filename"]),
        json!({"programArgsList": job.args(), "flinkConfiguration": settings, "attached": !is_detached}),
    );
    let started = client.call(Method::POST, &format!("{jar}/run"), Some(body));
    client.call(Method::DELETE, jar, None)?;
    let started = started?;
    print(text(&started["help"]))?;
    for id in started["jobids"].as_array().into_iter().flatten().map(text) {
        if is_detached {
            print(&format!("Job has been submitted with JobID {id}\n"))?;
            continue;
        }
        note(format_args!("Job has been submitted with JobID {id}"));
        logs(&client, id, true, true)?;
        let end = client.call(Method::GET, &format!("/jobs/{id}/progress"), None)?;
        ensure!(end["state"] == "FINISHED", "the job is {}: {}", text(&end["state"]), text(&end["failure"]));
    }
    Ok(())
}

pub fn logs(client: &Client, id: &str, follows: bool, is_attached: bool) -> Result<()> {
    let (mut from, wait) = (String::new(), if follows { 10_000 } else { 0 });
    loop {
        let page =
            client.call(Method::GET, &format!("/jobs/{id}/log?wait={wait}&attached={is_attached}{from}"), None)?;
        for entry in page["entries"].as_array().into_iter().flatten() {
            match text(&entry["stream"]) {
                "stdout" => print(text(&entry["text"]))?,
                _ => crate::terminal::log(text(&entry["text"]).as_bytes()),
            }
        }
        if page["ended"] == true || !follows && page["entries"][0].is_null() {
            return Ok(());
        }
        from = format!("&from={}", text(&page["next"]));
    }
}

pub fn rescale(Target { server, job_id }: &Target, parallelism: u32) -> Result<()> {
    let path = format!("/jobs/{job_id}/rescales");
    Client::new(server)?.operate(&path, json!({"parallelism": parallelism}), &path)?;
    print(&format!("Rescaled job {job_id} to parallelism {parallelism}.\n"))
}

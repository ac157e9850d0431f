//! A JobManager that runs one package, and ends with its jobs.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use tidemill_config::Scope;
use tidemill_jobmanager::{JobHandle, JobManager, JobStatus, Mode, Submit, Submitted, Supplier};
use tidemill_protocol::{LogStream, Outcome};
use tokio::task::block_in_place;

use crate::args::JobArgs;
use crate::terminal::{self, note};
use crate::{FAILED, job};

pub fn application(job: &JobArgs) -> Result<ExitCode> {
    let config = job.config()?;
    let component = job::fetch(&config, &job.job_and_args[0])?;
    super::run(config, super::JOB_MANAGER, async |process, mut signals| {
        let Some(mut serving) = super::start_unless_told_to_stop(process, Mode::Application, &mut signals).await?
        else {
            return Ok(ExitCode::SUCCESS);
        };
        let manager = &serving.manager;
        let code = match block_in_place(|| begin(manager, job, component)) {
            Ok(Some(help)) => terminal::print(&format!("{}\n", help.trim_end())).map(|()| ExitCode::SUCCESS),
            Ok(None) => tokio::select! {
                code = see_through(manager, serving.supplier.as_mut()) => Ok(code),
                // The TaskManagers stay, for the JobManager that resumes the jobs.
                code = signals.next() => Ok(code.into()),
            },
            Err(error) => Err(error),
        };
        serving.stop().await;
        code
    })
}

/// Runs `main`, unless the data folder has its jobs already. Returns the help that the arguments asked for, if any.
fn begin(manager: &JobManager, job: &JobArgs, component: Vec<u8>) -> Result<Option<String>> {
    let known = manager.jobs();
    if !known.is_empty() {
        let (key, remedy) = match manager.config().availability.election {
            Some(_) => ("high-availability.storageDir", "high-availability.cluster-id"),
            None => ("jobmanager.data-dir", "folder"),
        };
        let package = tidemill_sandbox::PackageId::of(&component).0;
        ensure!(
            known.iter().map(JobHandle::report).any(|it| it.spec.package == package && it.spec.args == job.args()),
            "{key} holds the jobs of another package, or of other arguments. Give this application a {remedy} of its own"
        );
        tracing::info!("{key} holds this application's jobs, so main is not run again");
        return Ok(None);
    }
    let (packages, name) = (manager.packages(), job::package_name(job.path()));
    let upload =
        packages.upload(&name, component, None).with_context(|| format!("cannot load {}", job.path().display()))?;
    let code = packages.code(&upload)?;
    packages.delete(&upload)?;
    let (args, settings) = (job.args().to_vec(), manager.config().settings(Scope::Job));
    Ok(match manager.submit(&Submit { code, args, settings, tenant: None, job_id: None, is_attached: true })? {
        Submitted::Help(text) => Some(text),
        Submitted::Jobs(_) => None,
    })
}

/// Ends the cluster when the jobs have ended.
async fn see_through(manager: &JobManager, supplier: Option<&mut Supplier>) -> ExitCode {
    let code = follow(manager).await;
    // The cluster is now the next leader's, and this process is about to start again as a standby.
    while !manager.leads() {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    manager.dismiss_task_managers().await;
    if let Some(supplier) = supplier {
        supplier.finish(code == ExitCode::SUCCESS).await;
    }
    code
}

/// Succeeds unless a job has failed or was cancelled.
async fn follow(manager: &JobManager) -> ExitCode {
    let (mut followed, mut code) = (Vec::new(), ExitCode::SUCCESS);
    loop {
        // An upgrade replaces a job with another.
        let jobs: Vec<_> = manager.jobs().into_iter().filter(|job| !followed.contains(&job.id())).collect();
        if jobs.is_empty() {
            return code;
        }
        followed.extend(jobs.iter().map(JobHandle::id));
        let finished = join_all(jobs.iter().map(show)).await;
        code = if finished.into_iter().all(|it| it) { code } else { FAILED.into() };
    }
}

/// Returns whether the job finished, or was stopped or replaced.
async fn show(job: &JobHandle) -> bool {
    let mut from = 0;
    loop {
        job.log_has_more(from).await;
        let (report, page) = (job.report(), job.read_log(from, true));
        if page.entries.is_empty() && report.has_ended() {
            job.settled().await;
            if let JobStatus::Ended(Outcome::Failed(cause)) = &report.status {
                note(format_args!("error: {} failed: {cause}", report.spec.name));
            }
            return report.status == JobStatus::Ended(Outcome::Finished) || job.was_withdrawn();
        }
        from = page.next;
        for (stream, text) in page.entries {
            match stream {
                // The job goes on without a reader, and its log still has the lines.
                LogStream::Stdout => _ = block_in_place(|| terminal::print(&text)),
                LogStream::Stderr => block_in_place(|| terminal::log(text.as_bytes())),
                LogStream::Notice => {}
            }
        }
    }
}

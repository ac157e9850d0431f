//! `tidemill yarn`: clusters on YARN.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use serde_json::json;
use tidemill_config::{Config, Settings};
use tidemill_providers::yarn::{Application, Cluster, Progress, Starting, supervise};
use tokio::time::{sleep, timeout};

use crate::args::{ConfigArgs, Format, JobArgs};
use crate::signals::Signals;
use crate::terminal::note;
use crate::{connect, job};

const POLL: Duration = Duration::from_millis(300);
/// How long an application's REST API may be closed to this command before it stops waiting for `main`.
const UNANSWERED: Duration = Duration::from_secs(15);

#[derive(Subcommand)]
pub enum YarnCommand {
    /// Start a session cluster, and print its id and address
    Session {
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        config: ConfigArgs,
    },
    /// Start a cluster that runs one package, and ends with its jobs
    #[command(override_usage = "tidemill yarn application [OPTIONS] <JOB> [ARGS]...")]
    Application {
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        job: JobArgs,
    },
    /// End a cluster and its TaskManagers at once, and remove its files
    Stop {
        #[command(flatten)]
        config: ConfigArgs,
        /// The id of its JobManager's application, or its yarn.cluster-id
        id: String,
    },
    /// What YARN runs in each container
    #[command(hide = true)]
    Container,
}

pub async fn execute(command: YarnCommand) -> Result<ExitCode> {
    match command {
        YarnCommand::Session { format, config } => return start(config.read()?, None, format).await,
        YarnCommand::Application { format, job } => {
            let (settings, package) = (job.settings()?, tidemill_build::build(job.path())?);
            let application = Application { name: job::package_name(job.path()), args: job.args().to_vec() };
            return start(settings, Some((application, package)), format).await;
        }
        YarnCommand::Stop { config, id } => {
            let config = config.load()?;
            match Cluster::named(&config, &id)?.stop(config.client_timeout).await? {
                0 => note(format_args!("Nothing of {id} was running as this user")),
                _ => note(format_args!("Stopped {id}")),
            }
        }
        YarnCommand::Container => supervise().await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn start(
    mut settings: Settings,
    application: Option<(Application, PathBuf)>,
    format: Format,
) -> Result<ExitCode> {
    connect::make_places_absolute(&mut settings)?;
    let (patience, has_main) = (Config::new(settings.clone())?.client_timeout, application.is_some());
    let starting = Starting::prepare(settings.clone(), application).await?;
    let (id, mut signals) = (starting.cluster.id(), Signals::new()?);
    let up = async {
        starting.submit().await?;
        note(format_args!("Submitted {id} to YARN"));
        wait(&starting, has_main.then_some(&settings), patience).await
    };
    let ended = tokio::select! {
        url = up => match url {
            Ok(url) => {
                let rest = url.as_ref().map(|url| format!("REST: {url}\n")).unwrap_or_default();
                format.report(&format!("Cluster: {id}\n{rest}"), &json!({"id": id, "rest": url}))?;
                return Ok(ExitCode::SUCCESS);
            }
            Err(error) => Err(error),
        },
        code = signals.next() => Ok(ExitCode::from(code)),
    };
    if let Err(error) = starting.cluster.stop(patience).await {
        note(format_args!("warning: {error:#}. To be sure that nothing is left, run `tidemill yarn stop {id}`"));
    }
    ended
}

/// Returns the URL of the REST API, unless the cluster has finished already. Given a client's settings, it also waits
/// for `main` to have made a job.
async fn wait(starting: &Starting, client: Option<&Settings>, patience: Duration) -> Result<Option<String>> {
    let (mut yarn_answered, mut api_answered, mut said) = (Instant::now(), Instant::now(), None);
    loop {
        sleep(POLL).await;
        let progress = starting.progress().await;
        if progress.is_err() && yarn_answered.elapsed() < patience {
            continue;
        }
        yarn_answered = Instant::now();
        match progress? {
            Progress::Waiting(reason) => {
                api_answered = Instant::now();
                if let Some(reason) = reason.filter(|it| said.as_ref() != Some(it)) {
                    note(format_args!("The JobManager waits. {reason}"));
                    said = Some(reason);
                }
            }
            Progress::Up(url) => {
                let Some(settings) = client else { return Ok(Some(url)) };
                match has_jobs(&url, settings).await {
                    Ok(true) => return Ok(Some(url)),
                    Ok(false) => api_answered = Instant::now(),
                    Err(error) if api_answered.elapsed() > UNANSWERED => {
                        note(format_args!("warning: the JobManager is up, but its jobs cannot be seen: {error:#}"));
                        return Ok(Some(url));
                    }
                    // It may be ending, which YARN will soon say.
                    Err(_) => {}
                }
            }
            Progress::Finished => {
                note("The application has finished already");
                return Ok(None);
            }
            Progress::Failed(how) => bail!("{how}"),
        }
    }
}

async fn has_jobs(url: &str, settings: &Settings) -> Result<bool> {
    let client = connect::builder(settings.clone()).connect(url)?;
    let jobs = timeout(UNANSWERED / 3, client.list()).await.context("it does not answer")??;
    Ok(!jobs.is_empty())
}

//! `tidemill run`: in this process or on a cluster, attached or detached.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tidemill_client::{Job, Stream};
use tokio::sync::mpsc::{Sender, channel};
use tokio::time::timeout;

use crate::args::RunArgs;
use crate::attached::Attached;
use crate::signals::Signals;
use crate::terminal::{self, note};
use crate::{connect, job};

/// A submission that is this near its end when a signal comes is seen through, and its jobs get the signal.
const LAST_MOMENT: Duration = Duration::from_secs(1);

pub async fn run(args: &RunArgs) -> Result<ExitCode> {
    let (settings, (print_failed, print_failures)) = (args.job.settings()?, channel(1));
    let address = args.cluster.address(&settings);
    ensure!(address.is_some() || !args.detached, "-d leaves the job to a cluster. Name one with -m HOST:PORT");
    let client = match address {
        Some(_) => args.cluster.connect(&args.job.config, settings)?,
        None => connect::builder(settings).console(console(print_failed)).embedded()?,
    };
    let run = job::to_run(args.job.path())?.args(args.job.args());
    let run = if address.is_some() && !args.detached { run.attached() } else { run };

    let (mut signals, mut submission) = (Signals::new()?, std::pin::pin!(client.submit(run)));
    let (submitted, signalled) = tokio::select! {
        submitted = &mut submission => (submitted.map_err(|error| job::refused(error, args.job.args()))?, None),
        code = signals.next() => match timeout(LAST_MOMENT, submission).await {
            Ok(Ok(submitted)) => (submitted, Some(code)),
            Ok(Err(_)) => return Ok(code.into()),
            Err(_) => {
                let doubt = |address| format!("The job may start all the same. See: tidemill list -m {address}");
                address.map(doubt).into_iter().for_each(note);
                return Ok(code.into());
            }
        },
    };
    if let Some(help) = submitted.help {
        return terminal::print_help(&help).map(|()| ExitCode::SUCCESS);
    }

    let accepted: String =
        submitted.jobs.iter().map(|job| format!("Job has been submitted with JobID {}\n", job.id())).collect();
    if args.detached {
        let jobs: Vec<_> = submitted.jobs.iter().map(Job::id).map(|id| json!({"id": id})).collect();
        return args.format.report(&accepted, &json!({"jobs": jobs})).map(|()| ExitCode::SUCCESS);
    } else if address.is_some() {
        terminal::log(accepted.as_bytes());
    }
    if let Some(url) = submitted.rest_url {
        note(format_args!("REST: {url}\nDashboard: {url}/"));
    }
    let code = Attached::new(args, address, submitted.jobs).wait(signals, signalled, print_failures).await;
    client.close().await;
    code
}

/// What a job prints is its output, so the job stops when that cannot be written.
fn console(print_failed: Sender<anyhow::Error>) -> impl Fn(Stream, &[u8]) + Send + Sync {
    move |stream, lines| _ = terminal::show(stream, lines).map_err(|error| print_failed.try_send(error))
}

//! A server's log, and a TaskManager's port for Prometheus.

use anyhow::Result;
use tidemill_config::{Config, Listener};
use tidemill_jobmanager::rest::{Exposition, Labels, Sees, serve_metrics};
use tidemill_taskmanager::Census;
use tokio::net::TcpListener;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::listen;

pub fn start_log(config: &Config) {
    let level = config.log_level.unwrap_or(LevelFilter::INFO);
    // A library's debugging may show what it sends, secrets included.
    let targets = Targets::new().with_target("tidemill", level).with_default(level.min(LevelFilter::INFO));
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).with_max_level(level);
    if config.logs_json {
        log.json().flatten_event(true).finish().with(targets).init();
    } else {
        log.finish().with(targets).init();
    }
}

pub async fn task_manager_port(config: &Config) -> Result<Option<TcpListener>> {
    let Some(port) = config.metrics_port else { return Ok(None) };
    config.check_listener(Listener::Metrics)?.inspect(|warning| tracing::warn!("{warning}"));
    listen(&config.data_bind_host, port, "metrics.reporter.prom.port").await.map(Some)
}

pub fn serve_task_manager(listener: TcpListener, config: &Config, slots: usize, census: Census) -> Result<()> {
    let address = listener.local_addr()?;
    serve_metrics(listener, config, move |page, sees| describe(page, sees, slots, &census))?;
    tracing::info!("serving metrics at {}://{address}/metrics", config.security.rest.scheme());
    Ok(())
}

fn describe(page: &mut Exposition, sees: Sees<'_>, slots: usize, census: &Census) {
    let (none, is_connected) = (Labels::default(), u8::from(census.is_connected()));
    page.add("taskmanager_connected", "1 while the TaskManager has a JobManager.", &none, is_connected.into());
    page.add("taskmanager_slots", "The slots that it offers.", &none, slots as f64);
    for job in census.jobs().into_iter().filter(|job| sees(&job.spec.tenant)) {
        let labels = Labels::of_job(job.id, &job.spec);
        for (name, help, value) in [
            ("taskmanager_job_slots", "The slots in which the job has tasks.", job.slots as f64),
            ("taskmanager_job_tasks", "The job's tasks on this TaskManager.", job.tasks as f64),
            ("taskmanager_job_memory_bytes", "What they hold of their slots' memory.", job.memory_bytes as f64),
            ("taskmanager_job_cpu_seconds_total", "Their CPU time.", job.cpu_micros as f64 / 1e6),
        ] {
            page.add(name, help, &labels, value);
        }
    }
}

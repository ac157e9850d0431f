//! Decides what a job may reach.

use std::sync::Arc;

use tidemill_config::Config;
use tidemill_grants::Grants;

use crate::data::Record;
use crate::{Error, JobManager, Mode};

/// The job's configuration and its grants. Asked each time that the job is started.
pub fn settle(manager: &JobManager, record: &Record) -> Result<(Config, Arc<Grants>), Error> {
    let (cluster, settings) = (manager.config(), record.defaults.clone().into_iter().chain(record.settings.clone()));
    let config = cluster.for_job(&settings.collect()).map_err(Error::Config)?;
    let paths = match manager.mode() {
        Mode::Embedded => None,
        Mode::Application => cluster.sandbox_paths.clone(),
        Mode::Session => Some(cluster.sandbox_paths.clone().unwrap_or_default()),
    };
    let own = cluster.checkpoint_dir.iter().chain(&cluster.savepoint_dir).cloned();
    Ok((config, Arc::new(Grants { paths: paths.map(|it| it.into_iter().chain(own).collect()), ..Grants::all() })))
}

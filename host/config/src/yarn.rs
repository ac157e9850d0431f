//! Where YARN is, and what is asked of it.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct YarnOptions {
    pub web_addresses: Vec<String>,
    pub scheduler_addresses: Vec<String>,
    pub staging: Option<String>,
    pub ship_files: Vec<PathBuf>,
    pub cluster_id: Option<String>,
    pub name: Option<String>,
    pub queue: String,
    pub attempts: Option<u32>,
    pub failure_validity: Duration,
    pub job_manager_cores: u32,
    pub task_manager_cores: Option<u32>,
}

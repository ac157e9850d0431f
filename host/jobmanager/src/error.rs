use tidemill_graph::PlanError;
use tidemill_protocol::JobId;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sandbox(#[from] tidemill_sandbox::Error),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error("{0:#}")]
    Config(anyhow::Error),
    #[error(transparent)]
    Denied(#[from] tidemill_grants::Denied),
    #[error("{0}")]
    OverQuota(String),
    #[error("operator '{operator}' cannot start: {cause}")]
    Connector { operator: String, cause: tidemill_connectors::Error },
    /// What was asked for makes no sense, whenever it is asked.
    #[error("{0}")]
    Invalid(String),
    /// What was asked for cannot be done as things stand, or has failed.
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    Snapshot(#[from] tidemill_snapshot::Error),
    #[error(transparent)]
    Storage(#[from] tidemill_storage::Error),
    #[error(transparent)]
    State(#[from] tidemill_state::Error),
    #[error("cannot keep checkpoints in {folder}: {cause}")]
    CheckpointFolder { folder: String, cause: std::io::Error },
    #[error("the job whose checkpoints are in {0} is still running. Stop it first, or start a copy from a savepoint")]
    StillRunning(String),
    #[error("the latest checkpoint, {0}, is gone, and an earlier one would repeat output that has been published")]
    CheckpointGone(String),
    #[error("a snapshot holds the state of one job, and this package has {0}. Run it so that it defines only that job")]
    SeveralJobs(usize),
    #[error("there is a job {0} already. Give another id, or none")]
    DuplicateJob(JobId),
    /// The JobManager's own fault, or its data folder's.
    #[error("{0}")]
    Internal(String),
}

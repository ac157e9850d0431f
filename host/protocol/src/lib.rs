//! Messages between JobManager and TaskManagers.

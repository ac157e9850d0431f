//! Starts TaskManagers as local processes, Kubernetes pods or YARN containers.

//! Elects the leading JobManager through etcd or a Kubernetes Lease.

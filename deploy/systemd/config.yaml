# /etc/tidemill/config.yaml, for a cluster on one machine. docs/cluster.md says what several need.
jobmanager.data-dir: /var/lib/tidemill/jobmanager
execution.checkpointing.dir: /var/lib/tidemill/checkpoints
execution.checkpointing.interval: 10 s
execution.checkpointing.savepoint-dir: /var/lib/tidemill/savepoints
sandbox.paths: /srv/tidemill, /var/lib/tidemill/savepoints
# On disk, where /tmp may be memory.
io.tmp.dirs: /var/tmp

# The release's name is the cluster's (kubernetes.cluster-id).

image:
  repository: tidemill
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Each as {name: SECRET}.
  pullSecrets: []

# Configuration keys, written with dots. Keep secrets out of them.
config: {}
#  execution.checkpointing.dir: s3://lake/checkpoints
#  execution.checkpointing.interval: 10 s
#  slotmanager.number-of-slots.max: 64

security:
  # One of these two is needed. The first names a Secret with the key tenants.yaml.
  tenantsSecret: ""
  allowUnauthenticated: false
  # Whether the chart makes a random security.internal.secret. Turn it off if one of envSecrets has that, which tools
  # that only render the chart need: they would get another each time.
  generateInternalSecret: true
  # A Secret of type kubernetes.io/tls, with which the REST API is served over TLS.
  tlsSecret: ""

# Secrets whose keys become variables of all pods, such as TIDEMILL_S3_SECRET_KEY.
envSecrets: []

highAvailability:
  enabled: false
  replicas: 2
  # An s3:// location, or a folder that all JobManagers share.
  storageDir: ""

rest:
  serviceType: ClusterIP

# For all pods, such as a shared file system.
volumes: []
volumeMounts: []

jobManager:
  cpu: 1
  memory: 2Gi
  # A volume for jobmanager.data-dir, without which jobs end with the pod. High availability needs none.
  persistence:
    enabled: true
    size: 5Gi
    storageClass: ""
  annotations: {}
  # More members of the pod's spec, such as nodeSelector or tolerations.
  podSpec: {}

taskManager:
  slots: 2
  # By default a core for each slot.
  cpu: ""
  # As in 4gb. By default 512 MiB for each slot, and the overhead.
  memory: ""
  annotations: {}
  podSpec: {}

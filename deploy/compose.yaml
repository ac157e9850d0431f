# A session cluster on one machine. Jobs may use /data, which is a volume that all containers share.
#   export TIDEMILL_SECRET=$(openssl rand -hex 32)
#   docker compose up -d --scale taskmanager=3
name: tidemill

x-process: &process
  image: ${TIDEMILL_IMAGE:-tidemill:0.1.0}
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  TIDEMILL_SECURITY_INTERNAL_SECRET: ${TIDEMILL_SECRET:?set it to the output of openssl rand -hex 32}
  TIDEMILL_JOBMANAGER_RPC_ADDRESS: jobmanager

services:
  jobmanager:
    <<: *process
    command: [jobmanager]
    environment:
      <<: *settings
      TIDEMILL_JOBMANAGER_BIND_HOST: 0.0.0.0
      TIDEMILL_JOBMANAGER_DATA_DIR: /var/lib/tidemill/jobmanager
      TIDEMILL_EXECUTION_CHECKPOINTING_DIR: /var/lib/tidemill/checkpoints
      TIDEMILL_EXECUTION_CHECKPOINTING_INTERVAL: 10 s
      TIDEMILL_EXECUTION_CHECKPOINTING_SAVEPOINT_DIR: /data/savepoints
      TIDEMILL_SANDBOX_PATHS: /data
      # The port is published on loopback only. Before you widen that, replace the second with a tenants file.
      TIDEMILL_REST_BIND_ADDRESS: 0.0.0.0
      TIDEMILL_SECURITY_ALLOW_UNAUTHENTICATED: "true"
    ports: ["127.0.0.1:8081:8081"]
    volumes: &volumes
      - state:/var/lib/tidemill
      - data:/data
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:8081/readyz"]
      interval: 5s
      timeout: 5s

  taskmanager:
    <<: *process
    # Each replica listens on its own container's address.
    entrypoint: [sh, -c, 'exec tidemill taskmanager -D "taskmanager.bind-host=$$(hostname)"']
    environment:
      <<: *settings
      TIDEMILL_TASKMANAGER_NUMBEROFTASKSLOTS: "2"
    volumes: *volumes
    # Longer than taskmanager.drain-timeout.
    stop_grace_period: 30s
    depends_on:
      jobmanager:
        condition: service_healthy

volumes:
  state:
  data:

# `docker compose up` trains on a head, workers and a learner. See docs/cluster.md.
name: a3c

x-node: &node
  image: a3c
  init: true
  shm_size: 1gb # more than the object store, or Ray falls back to the disk
  stop_grace_period: 30s

x-variables: &variables
  A3C_HEAD: head:6379
  A3C_RUNS: /runs
  RAY_AUTH_TOKEN_PATH: /token/token
  RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES: "500000000"
  RAY_gcs_rpc_server_reconnect_timeout_s: "20" # then a node gives up on its head, and restarts

x-after-head: &after-head
  head:
    condition: service_healthy

services:
  head:
    <<: *node
    build:
      context: .
      dockerfile: cluster/Dockerfile
    command: ["/opt/a3c/cluster/head.sh"]
    restart: unless-stopped
    environment:
      <<: *variables
      RAY_PROMETHEUS_HOST: http://prometheus:9090
      RAY_GRAFANA_HOST: http://grafana:3000
      RAY_GRAFANA_IFRAME_HOST: http://127.0.0.1:3000
      RAY_METRICS_GRAFANA_DASHBOARD_OUTPUT_DIR: /ray-dashboards
    ports: ["127.0.0.1:8265:8265"]
    volumes: ["token:/token", "runs:/runs", "ray-dashboards:/ray-dashboards"]
    healthcheck:
      test: ["CMD", "/opt/a3c/cluster/healthy.sh", "8265/api/gcs_healthz"]
      interval: 5s
      start_period: 60s

  worker:
    <<: *node
    pull_policy: never # the head builds it
    command: ["/opt/a3c/cluster/worker.sh"]
    restart: unless-stopped
    depends_on: *after-head
    scale: 2
    environment:
      <<: *variables
      A3C_CPUS: ${A3C_WORKER_CPUS:-1} # each container sees the whole host, so say its share
    working_dir: /project
    volumes: ["token:/token:ro", "${A3C_PROJECT:-./examples}:/project:ro"]
    healthcheck:
      test: ["CMD", "/opt/a3c/cluster/healthy.sh", "52365/api/local_raylet_healthz"]
      interval: 10s
      start_period: 60s

  learner:
    <<: *node
    pull_policy: never
    command: ["/opt/a3c/cluster/learner.sh"]
    restart: on-failure:20 # so that a mistake in A3C_TRAIN does not repeat for ever
    depends_on: *after-head
    environment:
      <<: *variables
      A3C_TRAIN: ${A3C_TRAIN:-cartpole}
      A3C_RUN: ${A3C_RUN:-default}
    working_dir: /project
    volumes: ["token:/token:ro", "runs:/runs", "${A3C_PROJECT:-./examples}:/project:ro"]

  serve:
    profiles: [serve]
    image: a3c
    pull_policy: never
    init: true
    command: ["/opt/a3c/cluster/serve.sh"]
    restart: on-failure:20
    stop_grace_period: 30s # more than --drain-seconds
    environment:
      A3C_RUNS: /runs
      A3C_RUN: ${A3C_RUN:-default}
      A3C_SERVE: ${A3C_SERVE:---follow}
      A3C_SERVING: /serving
    working_dir: /project
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["serving:/serving", "runs:/runs:ro", "${A3C_PROJECT:-./examples}:/project:ro"]
    healthcheck:
      test: ["CMD", "/opt/a3c/cluster/serve-healthy.sh", "/serving/cert.pem"]
      interval: 10s
      start_period: 180s # the learner's first checkpoint

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    user: "1000" # the token's owner
    command: ["--config.file=/etc/a3c/prometheus.yml", "--storage.tsdb.path=/prometheus/data"]
    restart: unless-stopped
    depends_on: *after-head
    ports: ["127.0.0.1:9090:9090"]
    tmpfs: ["/prometheus:uid=1000"]
    volumes: ["token:/token:ro", "./cluster/prometheus.yml:/etc/a3c/prometheus.yml:ro"]

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    depends_on: *after-head
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true" # as a viewer; there is no administrator
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_SECURITY_ALLOW_EMBEDDING: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./cluster/grafana/datasources.yml:/etc/grafana/provisioning/datasources/a3c.yml:ro
      - ./cluster/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/a3c.yml:ro
      - ./cluster/grafana/a3c.json:/dashboards/a3c/a3c.json:ro
      - ray-dashboards:/dashboards/ray:ro

volumes:
  token:
  runs:
  ray-dashboards:
  serving:

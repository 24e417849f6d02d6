# PostgreSQL, MLflow, a Ray head and its workers. docs/cluster.md shows how to use them.
name: dqn-dynamic

x-service: &service
  image: dqn-dynamic
  pull_policy: never  # the mlflow service builds it, once, and the others wait for that service
  init: true
  restart: unless-stopped

x-ray-environment: &ray-environment
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to the output of openssl rand -hex 32}
  MLFLOW_TRACKING_URI: http://mlflow:5000

x-health: &health
  interval: 5s
  timeout: 10s
  retries: 5
  start_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to the output of openssl rand -hex 32}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]

  mlflow:
    <<: *service
    build: {context: .., dockerfile: docker/Dockerfile, args: {TORCH: "${TORCH:-cpu}"}}
    pull_policy: build
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --workers=2
      - --backend-store-uri=postgresql+psycopg://mlflow@postgres/mlflow
      - --artifacts-destination=/work/artifacts
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    volumes: [artifacts:/work]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, ": </dev/tcp/mlflow/5000"]

  head:
    <<: *service
    command: [python, -m, dqn_dynamic.cluster.ray_node, "head:6379", --head, --cpus=0, --jobs-port=8265]
    environment: *ray-environment
    shm_size: 2gb
    ports: ["127.0.0.1:8265:8265"]
    volumes: [results:/work]
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, ": </dev/tcp/head/8265"]

  worker:
    <<: *service
    command: [python, -m, dqn_dynamic.cluster.ray_node, "head:6379", "--cpus=${CPUS_PER_WORKER:-1}"]
    environment: *ray-environment
    shm_size: 1gb
    depends_on:
      head: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, "grep --quiet --line-regexp raylet /proc/[0-9]*/comm"]

volumes:
  database:
  artifacts:
  results:

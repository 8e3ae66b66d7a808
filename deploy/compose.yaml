# Everything on one host, with ports on loopback only. See docs/operating.md.
name: surefoot

x-surefoot: &surefoot
  build: { context: .., dockerfile: deploy/Dockerfile }
  init: true
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  tmpfs: [/tmp]
  volumes: ["payloads:/var/lib/surefoot"]
  env_file: .env
  environment: &environment
    TEMPORAL_ADDRESS: temporal:7233
    SUREFOOT_UI_URL: http://localhost:8233
    # In .env for Temporal's sake, and none of a tool's business.
    POSTGRES_PASSWORD: ""
  depends_on:
    namespace: { condition: service_completed_successfully }

x-admin: &admin
  image: temporalio/admin-tools:1.31.0
  entrypoint: /bin/sh
  volumes: ["./temporal:/setup:ro"]

services:
  worker:
    <<: *surefoot
    environment:
      <<: *environment
      SUREFOOT_CONSOLE_TOKEN: ""
      OTEL_SERVICE_NAME: surefoot
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
      # Jaeger takes only traces.
      OTEL_METRICS_EXPORTER: none
    deploy: { replicas: 2 }
    # Longer than the longest write's timeout, which is five minutes unless a tool sets it.
    stop_grace_period: 5m30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 10s
      start_period: 30s

  console:
    <<: *surefoot
    command: [console, --host, 0.0.0.0, --port, "8400"]
    environment:
      <<: *environment
      SUREFOOT_CONSOLE_TOKEN: ${SUREFOOT_CONSOLE_TOKEN:?copy env.example to .env and fill it in}
    ports: ["127.0.0.1:8400:8400"]

  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?copy env.example to .env and fill it in}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that creates the database listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 2s
      retries: 60

  schema:
    <<: *admin
    command: /setup/schema.sh
    environment:
      SQL_PASSWORD: *password
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /setup/dynamic-config.yaml
    volumes: ["./temporal:/setup:ro"]
    ports: ["127.0.0.1:7233:7233"]
    depends_on:
      schema: { condition: service_completed_successfully }

  namespace:
    <<: *admin
    command: /setup/namespace.sh
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on: [temporal]

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    depends_on: [temporal]

  jaeger:
    image: jaegertracing/jaeger:2.15.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]

volumes:
  payloads:
  postgres:

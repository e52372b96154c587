# A fleet on one machine: NATS, a shared folder, compile nodes, and a cache-only node for clients.
#   docker compose -f deploy/docker/compose.yaml up --build
#   export KILN_SERVER=127.0.0.1:7070
name: kiln

x-node: &node
  environment:
    KILN_NATS: nats://nats:4222
    KILN_SHARED_STORE: file:///var/lib/kiln
  depends_on: [nats]
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7071/readyz"]
    interval: 10s
    start_period: 60s
  # As long as --shutdown-grace, and a little more.
  stop_grace_period: 630s
  restart: unless-stopped
  # It reaps the tools of a job that was killed.
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  nats:
    image: nats:2.11
    command: [--jetstream, --store_dir=/data]
    volumes: ["nats:/data"]
    networks: [fleet]
    restart: unless-stopped

  compile:
    <<: *node
    image: kiln
    build: { context: ../.., dockerfile: deploy/docker/Dockerfile, target: compile }
    # These take their jobs from NATS, so only their metrics are on the network.
    command: [--workers=2, "--http=0.0.0.0:7071", --allow-unauthenticated, --without-token=read]
    volumes: ["shared:/var/lib/kiln"]
    networks: [fleet]
    deploy: { replicas: 2 }

  cache:
    <<: *node
    image: kiln-cache
    build: { context: ../.., dockerfile: deploy/docker/Dockerfile, target: cache }
    # There are no tokens, so the ports are published on loopback alone, and callers may only compile.
    # To let every user of this machine fill other tools' caches too, set KILN_WITHOUT_TOKEN='compile,write:*'.
    command:
      - --workers=0
      - --listen=0.0.0.0:7070
      - --http=0.0.0.0:7071
      - --cache-http=0.0.0.0:7072
      - --cache-redis=0.0.0.0:7073
      - --allow-unauthenticated
      - --without-token=${KILN_WITHOUT_TOKEN:-compile}
    ports: ["127.0.0.1:7070:7070", "127.0.0.1:7071:7071", "127.0.0.1:7072:7072", "127.0.0.1:7073:7073"]
    volumes: ["shared:/var/lib/kiln", "cache:/var/cache/kiln"]
    networks: [fleet, default]

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/monitoring/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]
    networks: [fleet, default]

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/monitoring/dashboard.json
    volumes: ["../monitoring/dashboard.json:/etc/monitoring/dashboard.json:ro"]
    configs: [{ source: datasource, target: /etc/grafana/provisioning/datasources/prometheus.yaml }]
    ports: ["127.0.0.1:3000:3000"]

configs:
  datasource:
    content: |
      apiVersion: 1
      datasources:
        - { name: Prometheus, type: prometheus, access: proxy, url: "http://prometheus:9090", isDefault: true }

networks:
  # NATS asks for no password here, so nothing outside may reach it.
  fleet: { internal: true }

volumes:
  nats:
  shared:
  cache:

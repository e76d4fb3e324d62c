# Shadow on one machine, with Kafka, ClickHouse, Prometheus and Grafana. Secrets come from .env.
name: shadow

x-shadow: &shadow
  image: shadow:local
  build: { context: ../.., dockerfile: deploy/Dockerfile, target: full }
  pull_policy: build
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["./config:/etc/shadow:ro"]
  extra_hosts: ["host.docker.internal:host-gateway"]

services:
  # It waits for no other service: production must be served whatever else is down.
  proxy:
    <<: *shadow
    image: shadow-proxy:local
    build: { context: ../.., dockerfile: deploy/Dockerfile, target: proxy }
    command: [proxy]
    ports: ["127.0.0.1:8080:8080"]
    # Above proxy.drain_timeout and proxy.flush_timeout together.
    stop_grace_period: 35s

  evaluator:
    <<: *shadow
    image: shadow-evaluator:local
    command: [evaluate]
    depends_on: [kafka, clickhouse]
    environment:
      SHADOW_STORE_PASSWORD: ${SHADOW_STORE_PASSWORD:?set it in .env}
      # The judges' and candidates' keys.
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}

  server:
    <<: *shadow
    # A fixed name refuses --scale. Only one process may write verdicts and incidents.
    container_name: shadow-server
    command: [serve]
    depends_on: [clickhouse]
    ports: ["127.0.0.1:8090:8090"]
    environment:
      SHADOW_STORE_PASSWORD: ${SHADOW_STORE_PASSWORD:?set it in .env}
      SHADOW_TOKEN: ${SHADOW_TOKEN:?set it in .env}
      SHADOW_READ_TOKEN: ${SHADOW_READ_TOKEN:?set it in .env}

  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # Shadow creates its topics, with their retention and size limit.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"

  clickhouse:
    image: clickhouse/clickhouse-server:26.8
    restart: unless-stopped
    ulimits:
      nofile: 262144
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./clickhouse-users.xml:/etc/clickhouse-server/users.d/grafana.xml:ro
    environment:
      CLICKHOUSE_DB: shadow
      CLICKHOUSE_USER: shadow
      CLICKHOUSE_PASSWORD: ${SHADOW_STORE_PASSWORD:?set it in .env}
      GRAFANA_STORE_PASSWORD: ${GRAFANA_STORE_PASSWORD:?set it in .env}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [read_token]
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yaml:/etc/prometheus/rules.yaml:ro

  grafana:
    image: grafana/grafana:12.2.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana:/etc/grafana/dashboards:ro
    environment:
      GF_PLUGINS_PREINSTALL_SYNC: grafana-clickhouse-datasource@4.21.3
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?set it in .env}
      GRAFANA_STORE_PASSWORD: ${GRAFANA_STORE_PASSWORD:?set it in .env}

secrets:
  read_token:
    environment: SHADOW_READ_TOKEN

volumes:
  kafka:
  clickhouse:
  prometheus:
  grafana:

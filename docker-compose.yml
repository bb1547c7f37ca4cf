# A trial on this machine: the sidecar on port 8080, in front of an analytics service with sample data.
name: metricache

x-metricache: &metricache
  build: .
  read_only: true
  cap_drop: [ALL]
  volumes: ["./internal/dev/sample/catalog.yaml:/etc/metricache/catalog.yaml:ro"]
  healthcheck: {test: [CMD, /metricache, ready], interval: 2s, retries: 15}

x-settings: &settings
  METRICACHE_AUTH: header
  METRICACHE_ADMIN_LISTEN: ":9090"
  METRICACHE_CATALOG: /etc/metricache/catalog.yaml
  METRICACHE_CLICKHOUSE_URL: http://clickhouse:8123/sample
  METRICACHE_CLICKHOUSE_USER: sample
  METRICACHE_CLICKHOUSE_PASSWORD: sample
  METRICACHE_TENANT_METRICS: "true"

services:
  redis:
    image: redis:7
    command: [redis-server, --save, "", --maxmemory, 192mb]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 2s, retries: 15}

  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    environment: {CLICKHOUSE_USER: sample, CLICKHOUSE_PASSWORD: sample}
    healthcheck: {test: [CMD, wget, -qO-, "http://clickhouse:8123/ping"], interval: 2s, retries: 60}

  sample-data:
    image: clickhouse/clickhouse-server:26.7
    volumes: ["./internal/dev/sample/warehouse.sql:/warehouse.sql:ro"]
    entrypoint: [bash, -ec]
    command:
      - |
        client="clickhouse-client --host clickhouse --user sample --password sample"
        $$client --query "DROP DATABASE IF EXISTS sample SYNC; CREATE DATABASE sample"
        $$client --database sample --param_people=500 --param_days=365 --param_last=$$(date -u -d yesterday +%F) --queries-file /warehouse.sql
    depends_on:
      clickhouse: {condition: service_healthy}

  # Without a Redis, metricache is an analytics service that computes every request.
  analytics:
    <<: *metricache
    command: [serve]
    environment: *settings
    depends_on:
      sample-data: {condition: service_completed_successfully}

  metricache:
    <<: *metricache
    command: [serve, "--upstream-url=http://analytics:8080", "--redis-url=redis://redis:6379"]
    environment: *settings
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9090:9090"]
    depends_on:
      analytics: {condition: service_healthy}
      redis: {condition: service_healthy}

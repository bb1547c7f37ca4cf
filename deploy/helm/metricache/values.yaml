# false renders no workload, for a chart that includes metricache.container as a sidecar.
standalone: true
replicas: 2

image:
  repository: metricache
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

upstream:
  url: http://insight-analytics:8081 # empty: answer from ClickHouse alone
  revision: "" # its image digest and config checksum
compute: "" # upstream or warehouse

cache:
  enabled: true # false is the kill switch: with an upstream, every request passes through
  memory: 128MiB # resources.limits.memory must be at least 192Mi above this

# With a service credential the upstream builds populations, which makes first visits fast.
credential:
  tokenURL: "" # such as http://insight-authenticator.insight.svc.cluster.local:8093/internal/token
  name: metricache
  keySecret: metricache-service-key # its key.pem is what metricache keygen wrote

# Every key in files is a catalog file in this ConfigMap. With none, the upstream's
# listing is used, or registry.yaml if our own SQL computes.
catalog:
  configMap: metricache-catalog
  files: []

# Addresses and credentials come from this Secret alone. An empty key is left out.
secret:
  name: insight-analytics-config
  keys:
    clickhouse-url: APP__gears__analytics__config__clickhouse_url
    clickhouse-database: APP__gears__analytics__config__clickhouse_database
    clickhouse-user: APP__gears__analytics__config__clickhouse_user
    clickhouse-password: APP__gears__analytics__config__clickhouse_password
    redis-url: APP__gears__analytics__config__redis_url
    identity-url: APP__gears__analytics__config__identity_url

auth:
  mode: jwt # or header
  issuer: "" # required with jwt; without it nothing is cached
  audience: internal-services
  caSecret: insight-authenticator-authn-tls-cert # empty: the system's CAs
  caKey: ca.crt

# Any other flag of metricache serve, such as {peers: tenant, max-staleness: 1s}.
settings: {}
# More of the container's environment, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: []

port: 8080
portName: http
adminPort: 9090
drainSeconds: 5
service:
  port: 8081

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 512Mi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

serviceMonitor:
  enabled: false
  labels: {}
podDisruptionBudget:
  enabled: false
  maxUnavailable: 1

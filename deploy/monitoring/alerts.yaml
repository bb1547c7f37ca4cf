groups:
  - name: metricache
    rules:
      - alert: MetricacheRequestsFail
        expr: sum(rate(metricache_metric_requests_total{outcome="failed"}[5m])) > 0.05 * sum(rate(metricache_metric_requests_total[5m])) or sum(rate(metricache_refusals_total{status=~"5.."}[5m])) > 0.05 * sum(rate(metricache_request_duration_seconds_count[5m]))
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "More than 5% of metric requests fail. The status page has the cause."}
      - alert: MetricacheIsGone
        expr: absent(metricache_work_memory_bytes)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "No metricache is scraped. A helm upgrade without the post-renderer removes the sidecar."}
      - alert: MetricacheDisagreesWithUpstream
        expr: metricache_distrusted_metrics > 0
        labels: {severity: critical}
        annotations: {summary: "A metric keeps differing from the upstream's and is forwarded for now. The log names it."}
      - alert: MetricacheMisconfigured
        expr: metricache_misconfigured == 1
        labels: {severity: warning}
        annotations: {summary: "Every request passes through uncached. Run metricache doctor."}
      - alert: MetricacheDependencyDown
        expr: metricache_breaker_open == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.dependency }} keeps failing, so requests are computed without it."}
      - alert: MetricacheUncacheable
        expr: sum(rate(metricache_bypasses_total{reason="uncacheable"}[15m])) > 0.5 * sum(rate(metricache_request_duration_seconds_count[15m]))
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Most requests read a relation that has no epoch. Run metricache doctor."}
      - alert: MetricacheRedisHasNoRoom
        expr: sum(rate(metricache_dropped_writes_total{reason=~"redis_full|budget|no_info"}[15m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Writes are dropped to protect Redis. Lower --ttl, or give it more room."}
      - alert: MetricacheCatalogIsBad
        expr: metricache_catalog_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The catalog's files are bad. The old catalog serves, but a restart would fail."}

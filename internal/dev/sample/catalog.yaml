# The sample catalog, for the tables of warehouse.sql.
sources:
  - source: {key: code, source_ref: code_observations}
    measures: [{key: commits}, {key: lines_added}, {key: reviews_asked}, {key: reviews_done}, {key: review_hours}, {key: repositories}]
    dimensions: [repository, language]
  - source: {key: support, source_ref: support_observations}
    measures: [{key: tickets_closed}, {key: tickets_reopened}, {key: reply_minutes}, {key: refund_usd}]
    dimensions: [channel]
  - source: {key: builds, source_ref: build_observations}
    measures: [{key: runs}, {key: failed_runs}]
    dimensions: [repository]
  - source: {key: sandbox, source_ref: sandbox_observations}
    measures: [{key: cpu}, {key: requests}]
    dimensions: [process]

x-code: &code
  source_key: code
  peer_cohort_key: team
  dimensions: [repository, language]
x-support: &support
  source_key: support
  peer_cohort_key: team
  dimensions: [channel]
x-builds: &builds
  source_key: builds
  entity_type: tenant
  dimensions: [repository]
x-sandbox: &sandbox
  source_key: sandbox
  peer_cohort_key: team
  dimensions: [process]
  inputs: [{input_role: value, measure_key: cpu}]

metrics:
  - <<: *code
    metric_key: code.commits
    label: Commits
    unit: commits
    format: integer
    direction: higher_is_better
    computation: sum
    inputs: [{input_role: value, measure_key: commits}]
  - <<: *code
    metric_key: code.lines_added
    label: Lines added
    unit: lines
    format: integer
    computation: sum
    inputs: [{input_role: value, measure_key: lines_added}]
  - <<: *code
    metric_key: code.reviews
    label: Reviews done
    format: integer
    computation: sum
    inputs: [{input_role: value, measure_key: reviews_done}]
  - <<: *code
    metric_key: code.review_rate
    label: Reviews done, of those asked for
    format: percent
    transform: {clamp_max: 100}
    computation: !ratio {scale: 100}
    inputs: [{input_role: numerator, measure_key: reviews_done}, {input_role: denominator, measure_key: reviews_asked}]
  - <<: *code
    metric_key: code.review_hours
    label: Time to review
    unit: h
    direction: lower_is_better
    computation: median
    inputs: [{input_role: value, measure_key: review_hours}]
  - <<: *code
    metric_key: code.repositories
    label: Repositories worked in
    format: integer
    computation: distinct_count
    inputs: [{input_role: value, measure_key: repositories}]
  - <<: *support
    metric_key: support.tickets
    label: Tickets closed
    format: integer
    computation: sum
    inputs: [{input_role: value, measure_key: tickets_closed}]
  - <<: *support
    metric_key: support.stayed_closed
    label: Tickets that stayed closed
    format: percent
    transform: {multiplier: -1, offset: 100, clamp_min: 0}
    computation: !ratio {scale: 100}
    inputs: [{input_role: numerator, measure_key: tickets_reopened}, {input_role: denominator, measure_key: tickets_closed}]
  - <<: *support
    metric_key: support.reply_seconds
    label: Time to first reply
    unit: s
    transform: {multiplier: 60}
    computation: median
    inputs: [{input_role: value, measure_key: reply_minutes}]
  - <<: *support
    metric_key: support.refunds
    label: Refunds granted
    format: currency
    computation: sum
    inputs: [{input_role: value, measure_key: refund_usd}]
  - <<: *builds
    metric_key: builds.runs
    label: Builds
    format: integer
    computation: sum
    inputs: [{input_role: value, measure_key: runs}]
  - <<: *builds
    metric_key: builds.failure_rate
    label: Failed builds
    format: percent
    computation: !ratio {scale: 100}
    inputs: [{input_role: numerator, measure_key: failed_runs}, {input_role: denominator, measure_key: runs}]

  # Operational metrics of each person's development sandbox: a gauge and a counter.
  - {<<: *sandbox, metric_key: sandbox.cpu_mean, label: Mean CPU, format: percent, computation: mean}
  - {<<: *sandbox, metric_key: sandbox.cpu_min, label: Lowest CPU, format: percent, computation: min}
  - {<<: *sandbox, metric_key: sandbox.cpu_max, label: Peak CPU, format: percent, computation: max}
  - {<<: *sandbox, metric_key: sandbox.cpu_p95, label: 95th percentile of CPU, format: percent, computation: !quantile {level: 0.95}}
  - <<: *sandbox
    metric_key: sandbox.requests
    label: Requests served
    format: integer
    computation: !increase {lookback: 1h}
    inputs: [{input_role: value, measure_key: requests}]

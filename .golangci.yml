version: "2"
run:
  build-tags: [shared, release]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, nolintlint, unconvert, unparam, usestdlibvars]
  settings:
    # What each package may import of the project. docs/architecture.md has the same as a table.
    depguard:
      rules:
        api:
          files: ["**/api/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/metricache/metricache/api/auth
            - github.com/metricache/metricache/api/flat
            - github.com/metricache/metricache/api/traffic
            - github.com/metricache/metricache/internal/flow
            - github.com/metricache/metricache/fragment
            - github.com/metricache/metricache/internal/metric
            - github.com/metricache/metricache/epoch
          deny: &project [{pkg: github.com/metricache/metricache/, desc: "it is not below this package"}]
        fragment:
          files: ["**/fragment/*", "!$test"]
          list-mode: lax
          allow:
            - github.com/metricache/metricache/cache
            - github.com/metricache/metricache/epoch
            - github.com/metricache/metricache/internal/metric
            - github.com/metricache/metricache/internal/table
            - github.com/metricache/metricache/internal/flow
          deny: *project
        cache-and-epoch:
          files: ["**/cache/*", "**/epoch/*", "!$test"]
          list-mode: lax
          allow:
            - github.com/metricache/metricache/internal/flow
          deny: *project
        leaves:
          files: ["**/config/*", "**/internal/flow/*", "**/internal/metric/*", "**/internal/clickhouse/quote/*", "!$test"]
          list-mode: lax
          deny: *project
        query-and-table:
          files: ["**/internal/query/*", "**/internal/table/*", "!$test"]
          list-mode: lax
          allow:
            - github.com/metricache/metricache/internal/metric
            - github.com/metricache/metricache/internal/clickhouse/quote
          deny: *project
        clickhouse:
          files: ["**/internal/clickhouse/*", "!$test"]
          list-mode: lax
          allow:
            - github.com/metricache/metricache/epoch
            - github.com/metricache/metricache/internal/clickhouse/quote
          deny: *project
        origins:
          files: ["**/internal/warehouse/*", "**/internal/upstream/*", "!$test"]
          list-mode: lax
          allow:
            - github.com/metricache/metricache/fragment
            - github.com/metricache/metricache/cache
            - github.com/metricache/metricache/epoch
            - github.com/metricache/metricache/internal/metric
            - github.com/metricache/metricache/internal/query
            - github.com/metricache/metricache/internal/table
            - github.com/metricache/metricache/internal/flow
            - github.com/metricache/metricache/internal/clickhouse
          deny: *project
        route-warm-hold:
          files: ["**/internal/route/*", "**/internal/warm/*", "**/internal/hold/*", "!$test"]
          list-mode: lax
          allow:
            - github.com/metricache/metricache/fragment
            - github.com/metricache/metricache/cache
            - github.com/metricache/metricache/epoch
            - github.com/metricache/metricache/internal/metric
            - github.com/metricache/metricache/internal/query
            - github.com/metricache/metricache/internal/table
            - github.com/metricache/metricache/internal/flow
            - github.com/metricache/metricache/internal/clickhouse
            - github.com/metricache/metricache/internal/warehouse
            - github.com/metricache/metricache/internal/upstream
          deny: *project
        one-json-library:
          deny: [{pkg: encoding/json$, desc: "use encoding/json/v2, whose tags and defaults differ"}]
        escaped-pages:
          files: ["**/api/**"]
          deny: [{pkg: text/template, desc: "pages must escape what they show"}]
        no-driver:
          files: ["**/epoch/*", "**/fragment/*", "**/api/**"]
          deny: [{pkg: github.com/ClickHouse, desc: "only internal/clickhouse talks to ClickHouse"}]
  exclusions:
    presets: [std-error-handling]
    rules:
      # The JSON library has an embed option, which this check does not know.
      - {linters: [staticcheck], text: "unknown `embed` tag option"}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0

version: "2"
run:
  build-tags: [shared, release]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, nolintlint, unconvert, unparam, usestdlibvars]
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

apiVersion: v2
name: metricache
description: A read-through cache for POST /v1/metric-results, as a Deployment or as a sidecar.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.21.0-0"

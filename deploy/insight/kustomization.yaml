# Adds metricache to Insight's analytics Deployment. docs/insight.md shows how to use it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: sidecar.yaml
replacements:
  - path: revision.yaml

# Adds metricache to Insight's analytics Deployment, for Flux and Argo CD. docs/insight.md shows how to use it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: sidecar.yaml
    target: {kind: Deployment, labelSelector: app.kubernetes.io/name=analytics}

# Adds metricache to Insight's analytics Deployment. docs/insight.md shows how to use it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: sidecar.yaml
replacements:
  - source: {kind: Deployment, name: insight-analytics, fieldPath: "spec.template.spec.containers.[name=analytics].image"}
    targets:
      - select: {kind: Deployment, name: insight-analytics}
        fieldPaths: ["spec.template.spec.containers.[name=metricache].env.[name=ANALYTICS_IMAGE].value"]

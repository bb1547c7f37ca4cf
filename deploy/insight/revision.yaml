# Copies the analytics service's image into the sidecar's --upstream-revision.
source: {kind: Deployment, name: insight-analytics, fieldPath: "spec.template.spec.containers.[name=analytics].image"}
targets:
  - select: {kind: Deployment, name: insight-analytics}
    fieldPaths: ["spec.template.spec.containers.[name=metricache].env.[name=ANALYTICS_IMAGE].value"]

# Lets Helm 4 run metricache inject as a post-renderer. metricache must be on the PATH.
apiVersion: v1
type: postrenderer/v1
name: metricache
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: metricache

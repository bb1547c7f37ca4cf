package inject

import (
	"strings"
	"testing"
)

const (
	otherDocuments = `# Source: a comment
kind: ConfigMap
data:
  text: |
    ---
    on:   007
---
kind: Secret
metadata: {name: their-settings}
stringData:
  APP__gears__analytics__config__database_url: mysql://u:s3cret@host
  APP__gears__analytics__config__fiscal_year_start: "04"
--- # the Service
kind: Service
metadata: {name: blue-analytics}
spec:
  selector: {app: analytics}
  ports: [{port: 8081, targetPort: http}]
---
`
	deployment = `kind: Deployment
metadata: {name: blue-analytics, namespace: green}
spec:
  selector: {matchLabels: {app: analytics}}
  template:
    metadata: {labels: {app: analytics}}
    spec:
      containers:
        - name: analytics
          ports: [{name: http, containerPort: 7000}]
          envFrom: [{secretRef: {name: their-settings}}]
          startupProbe: {httpGet: {port: http}}
`
)

func mustInject(t *testing.T, manifests string, o Options) string {
	t.Helper()
	changed, err := Into([]byte(manifests), o)
	if err != nil {
		t.Fatal(err)
	}
	return string(changed)
}

func TestOnlyTheDeploymentChangesAndOnlyOnce(t *testing.T) {
	o := Options{Image: "registry/metricache:1", Env: []string{"METRICACHE_CACHE=false", "METRICACHE_DRAIN_DELAY=1s"}, PodMonitor: true}
	once := mustInject(t, otherDocuments+deployment, o)
	changed, found := strings.CutPrefix(once, otherDocuments)
	if !found || mustInject(t, once, o) != once {
		t.Fatalf("other documents changed, or a second run changes more:\n%s", once)
	}
	for _, want := range []string{
		"{name: analytics, containerPort: 7000}", "startupProbe: {httpGet: {port: analytics}}", "http://127.0.0.1:7000",
		"image: registry/metricache:1", `name: "their-settings", key: APP__gears__analytics__config__redis_url`,
		"/$(INSIGHT_FISCAL_YEAR_START)", `value: "false"`, "value: 1s", "kind: PodMonitor", `namespace: "green"`,
	} {
		if !strings.Contains(changed, want) {
			t.Errorf("%s is not in:\n%s", want, changed)
		}
	}
	if strings.Contains(changed, "database_url") || strings.Contains(changed, "value: 5s") {
		t.Errorf("the sidecar has more than it should:\n%s", changed)
	}
}

func TestManifestsAsWindowsSavesThem(t *testing.T) {
	saved := "\ufeff" + strings.ReplaceAll(otherDocuments+deployment, "\n", "\r\n")
	o := Options{Image: "m"}
	if got := strings.ReplaceAll(mustInject(t, saved, o), "\r", ""); got != mustInject(t, otherDocuments+deployment, o) {
		t.Errorf("got:\n%s", got)
	}
}

func TestWhatWouldLeaveTheSidecarOutIsRefused(t *testing.T) {
	for manifests, want := range map[string]string{
		"":                                "has 0 Deployments",
		otherDocuments:                    "has 0 Deployments",
		deployment + "---\n" + deployment: "has 2 Deployments",
		otherDocuments + "a: [":           "document 4",
		strings.Replace(otherDocuments, "targetPort: http", "targetPort: 7000", 1) + deployment: "Service blue-analytics",
		strings.Replace(deployment, "name: http", "name: web", 1):                               "no port named http",
		strings.Replace(deployment, "7000", "8080", 1):                                          "port 8080",
	} {
		if _, err := Into([]byte(manifests), Options{Image: "m"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

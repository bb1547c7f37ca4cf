// Package inject adds the sidecar to Insight's rendered manifests. It does no I/O.
package inject

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// Options says what to add.
type Options struct {
	Image string
	// Env has variables for the sidecar, as NAME=VALUE.
	Env        []string
	PodMonitor bool
}

// The containers' names.
const (
	analytics = "analytics"
	sidecar   = "metricache"
)

// Into returns manifests in which the analytics Deployment has the sidecar. Every other document keeps its bytes.
// It fails rather than return manifests in which requests would not pass through the sidecar.
func Into(manifests []byte, o Options) ([]byte, error) {
	if strings.TrimSpace(o.Image) == "" {
		return nil, errors.New("--image is empty")
	}
	documents, err := split(manifests)
	if err != nil {
		return nil, err
	}
	deployments := slices.DeleteFunc(slices.Clone(documents), func(d *document) bool { return !isAnalytics(d.root) })
	if len(deployments) != 1 {
		return nil, fmt.Errorf("the input has %d Deployments with a container named %s, and must have one; is it Insight's chart?",
			len(deployments), analytics)
	}
	deployment := deployments[0]
	if err := checkServices(documents, deployment.root); err != nil {
		return nil, err
	}
	if err := addSidecar(deployment.root, documents, o); err != nil {
		return nil, fmt.Errorf("in Deployment %s: %w", deployment.root.text("metadata", "name"), err)
	}
	deployment.rewrite()
	if o.PodMonitor {
		documents = withPodMonitor(documents, deployment.root)
	}
	return join(documents), nil
}

func podOf(deployment node) node { return deployment.get("spec", "template", "spec") }

func isAnalytics(root node) bool {
	return root.text("kind") == "Deployment" && podOf(root).get("containers").named(analytics).exists()
}

// checkServices fails if a Service would go on sending requests to the analytics container.
func checkServices(documents []*document, deployment node) error {
	labels := deployment.get("spec", "template", "metadata", "labels").texts()
	for _, d := range documents {
		selector := d.root.get("spec", "selector").texts()
		selects := len(selector) > 0
		for name, value := range selector {
			selects = selects && labels[name] == value
		}
		targetsHTTP := func(port node) bool { return port.text("targetPort") == "http" }
		if d.root.text("kind") == "Service" && selects && !slices.ContainsFunc(d.root.get("spec", "ports").items(), targetsHTTP) {
			return fmt.Errorf("no port of Service %s targets the one named http, so the sidecar would get no requests", d.root.text("metadata", "name"))
		}
	}
	return nil
}

const podMonitor = `apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: %q
  labels: %s
%sspec:
  selector:
    matchLabels: %s
  podMetricsEndpoints:
    - port: cache-admin
`

func withPodMonitor(documents []*document, deployment node) []*document {
	name := deployment.text("metadata", "name") + "-" + sidecar
	isOurs := func(d *document) bool {
		return d.root.text("kind") == "PodMonitor" && d.root.text("metadata", "name") == name
	}
	if slices.ContainsFunc(documents, isOurs) {
		return documents
	}
	namespace := ""
	if text := deployment.text("metadata", "namespace"); text != "" {
		namespace = fmt.Sprintf("  namespace: %q\n", text)
	}
	labels := metric.Marshal(deployment.get("metadata", "labels").texts())
	selector := metric.Marshal(deployment.get("spec", "selector", "matchLabels").texts())
	return append(documents, &document{separator: "---\n", text: fmt.Sprintf(podMonitor, name, labels, namespace, selector)})
}

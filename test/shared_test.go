//go:build shared

package test

// These checks need the recorded cases and Insight's own files, from a folder
// named shared beside the project. .ci/run runs them.

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/rig"
)

const shared = "../../shared/"

func loadConformance(server *embedded.ClickHouse) error {
	return exec.Command(shared+"conformance/check", "load", "http://"+server.HTTP).Run()
}

var loadInsight = sync.OnceValue(func() error { return loadConformance(clickhouse) })

func (w *world) serveInsight(flags ...string) *server {
	if w.own == nil {
		w.must(loadInsight())
	}
	return w.adopt(rig.Serve(w.Context(), binary, append([]string{
		"--auth=header", "--tenant-metrics", patientWithRedis, patientWithEpochs, "--clickhouse-url=clickhouse://" + w.clickhouse().Native + "/insight",
		"--catalog=" + shared + "insight/registry.yaml", "--catalog=" + shared + "conformance/tenant-metrics.yaml",
	}, flags...)...))
}

func (s *server) conforms(peers string) {
	output, err := exec.Command(shared+"conformance/check", "run", s.URL, "--peers", peers).CombinedOutput()
	if s.Logf("%s", bytes.TrimSpace(output)); err != nil {
		s.Fail()
	}
}

func TestSharedConformance(t *testing.T) {
	native, overHTTP := "clickhouse://"+clickhouse.Native, "http://"+clickhouse.HTTP
	// Each pair of a protocol, a kind of peers and a cache setting comes up.
	for _, c := range []struct {
		url, peers string
		cache      bool
	}{{native, "cohort", true}, {native, "tenant", false}, {overHTTP, "cohort", false}, {overHTTP, "tenant", true}} {
		t.Run(fmt.Sprint(c.url[:4], " ", c.peers, " cache=", c.cache), func(t *testing.T) {
			w := &world{T: t}
			s := w.serveInsight(w.redis().flag, "--clickhouse-url="+c.url+"/insight", "--peers="+c.peers, fmt.Sprint("--cache=", c.cache))
			s.conforms(c.peers)
			if (s.hits() >= 19) != c.cache {
				t.Errorf("%d hits", s.hits())
			}
		})
	}
}

type recordedCase struct {
	Tenant  string         `json:"tenant"`
	Peers   string         `json:"peers"`
	Status  int            `json:"status"`
	Request jsontext.Value `json:"request"`
}

func (w *world) recordedCases() (cases []recordedCase) {
	lines, err := os.ReadFile(shared + "conformance/cases.jsonl")
	w.must(err)
	for line := range bytes.Lines(lines) {
		var c recordedCase
		w.must(json.Unmarshal(line, &c))
		cases = append(cases, c)
	}
	return cases
}

func TestSharedConformanceThroughTheSidecar(t *testing.T) {
	for _, peers := range []string{"cohort", "tenant"} {
		w := &world{T: t}
		service := w.front(w.serveInsight("--peers=" + peers).URL)
		s := w.serveInsight(append(w.onlyOnDemand(service), w.redis().flag, "--peers="+peers)...)
		s.conforms(peers)
		service.take("")
		for _, c := range slices.DeleteFunc(w.recordedCases(), func(c recordedCase) bool { return c.Peers != peers || c.Status != http.StatusOK }) {
			reply, calls := s.with("X-Tenant-ID", c.Tenant).try(c.Request), service.take(resultsCall)
			if unknownMembers := strings.Contains(string(c.Request), `"extra"`); !unknownMembers && (reply.Cache() != hit || len(calls) > 0) {
				t.Errorf("a repeat was a %s with %d calls: %s", reply.Cache(), len(calls), c.Request)
			}
		}
	}
}

func TestSharedRepliesFitInsightsOpenAPI(t *testing.T) {
	w := &world{T: t}
	insight, err := openapi3.NewLoader().LoadFromFile(shared + "insight/analytics-openapi.json")
	w.must(err)
	direct := w.serveInsight(w.miniredis())
	for _, s := range []*server{direct, w.serveInsight(w.miniredis(), "--upstream-url="+direct.URL)} {
		for _, c := range w.recordedCases() {
			if reply := s.with("X-Tenant-ID", c.Tenant).try(c.Request); reply.Status != http.StatusUnprocessableEntity {
				w.fits(insight, http.MethodPost, resultsCall, reply)
			}
		}
		w.fits(insight, http.MethodPost, resultsCall, s.with("X-Tenant-ID", "").try(nil))
		listing, err := rig.Do(t.Context(), http.MethodGet, s.URL+listingCall, nil, s.headers...)
		w.must(err)
		w.fits(insight, http.MethodGet, listingCall, listing)
	}
}

// Helm, as the manual runs it, and kustomize, as Flux and Argo CD do, must give the same pod.
func TestSharedSidecarIsAddedToInsightsManifests(t *testing.T) {
	w := newWorld(t)
	gateway := w.gateway()
	dir := filepath.Dir(w.write("Chart.yaml", "{apiVersion: v2, name: insight, version: 1.0.0}"))
	w.must(os.CopyFS(filepath.Join(dir, "metricache"), os.DirFS("../deploy/insight")))
	w.must(os.Mkdir(filepath.Join(dir, "templates"), 0o700))
	w.must(os.WriteFile(filepath.Join(dir, "templates", "all.yaml"), []byte(w.read(shared+"insight/analytics-manifests.yaml")), 0o600))
	w.must(os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte("{resources: [templates/all.yaml], components: [metricache]}"), 0o600))
	t.Setenv("HELM_DATA_HOME", t.TempDir())
	t.Setenv("PATH", filepath.Dir(binary)+":"+os.Getenv("PATH"))
	w.tool("helm", "plugin", "install", "../deploy/helm/metricache-plugin")
	flags := regexp.MustCompile(`--post-renderer\S* \S+`).FindAllString(w.blocks("insight.md", "sh")[1], -1)
	p := w.podOf(w.tool("helm", append([]string{"template", "insight", dir}, strings.Fields(strings.Join(flags, " "))...)...))

	patched := w.podOf(w.tool("kustomize", "build", dir))
	if len(p.Spec.Containers) != 2 || !reflect.DeepEqual(p.Spec.Containers, patched.Spec.Containers) {
		t.Fatalf("Helm gives %+v\nand kustomize %+v", p, patched)
	}
	if service := p.Spec.Containers[0]; len(service.Ports) != 1 || service.Ports[0].Name != "analytics" || service.Readiness.Get.Port != "analytics" {
		t.Errorf("the service's container is %+v", service)
	}
	// This upstream is our own server, which names no query in the log, so it takes a catalog.
	w.runPod(p, gateway, "METRICACHE_CATALOG="+w.catalog).caches()
	doctor := exec.Command(binary, "doctor")
	doctor.Env = w.podEnv
	output, _ := doctor.CombinedOutput()
	w.contains(string(output), "the upstream computes misses", "the running server has seen nothing wrong", "its key is usable")
	w.runPod(p, gateway, "METRICACHE_CACHE=false").ask(bypass+"disabled", commits(1, 2, rig.Period))
}

package test

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"go.yaml.in/yaml/v3"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

const chart = "../deploy/helm/metricache"

// tool runs a program that must succeed, and returns what it prints.
func (w *world) tool(program string, arguments ...string) string {
	w.Helper()
	w.need(program)
	var problems bytes.Buffer
	command := exec.CommandContext(w.Context(), program, arguments...)
	command.Stderr = &problems
	output, err := command.Output()
	if err != nil {
		w.Fatalf("%s %v: %v\n%s%s", program, arguments, err, output, &problems)
	}
	return string(output)
}

// pod is a pod's template, as far as the tests act it out.
type pod struct {
	Spec struct {
		Containers []container
		Volumes    []struct {
			Name      string
			ConfigMap struct{ Name string } `yaml:"configMap"`
			Secret    struct {
				Name string `yaml:"secretName"`
			}
		}
	}
}

type container struct {
	Name string
	Args []string
	Env  []struct {
		Name, Value string
		From        struct {
			Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
			Field  struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number string `yaml:"containerPort"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Readiness struct {
		Get struct{ Path, Port string } `yaml:"httpGet"`
	} `yaml:"readinessProbe"`
}

func (w *world) podOf(manifests string) (found pod) {
	for documents := yaml.NewDecoder(strings.NewReader(manifests)); ; {
		var document struct {
			Kind string
			Spec struct{ Template pod }
		}
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			return found
		}
		if w.must(err); document.Kind == "Deployment" {
			found = document.Spec.Template
		}
	}
}

// runPod starts the binary as Kubernetes would start the pod's metricache
// container. Only addresses and mount points change. It returns the port named http.
func (w *world) runPod(p pod, gateway *rig.Gateway, moreEnv ...string) *server {
	w.uncached = w.serve()
	const prefix = "insight-analytics-config/APP__gears__analytics__config__"
	secrets := map[string]string{
		prefix + "clickhouse_url": "http://" + clickhouse.HTTP, prefix + "clickhouse_database": w.database, prefix + "clickhouse_user": "locked",
		prefix + "clickhouse_password": "locked-secret", prefix + "redis_url": "redis://" + miniredis.RunT(w.T).Addr(), prefix + "identity_url": gateway.Identity.URL,
	}
	volumes := map[string]string{"insight-authenticator-authn-tls-cert": filepath.Dir(gateway.CAFile), "metricache-catalog": filepath.Dir(w.write("registry.yaml", string(sample.Catalog)))}
	credential, err := gateway.NewCredential(w.TempDir(), "metricache")
	w.must(err)
	secrets["insight-authenticator-config/APP__gears__authenticator__config__service_tokens__audience"] = credential.TokenURL
	secrets["insight-authenticator-config/APP__gears__authenticator__config__gateway_issuer"] = gateway.Issuer.URL
	volumes["metricache-service-key"] = filepath.Dir(w.write("key.pem", w.read(credential.KeyFile)))
	fields := map[string]string{"metadata.labels['pod-template-hash']": "5d8f7c9b6"}
	changes := []string{"http://insight-analytics:8081", w.uncached.URL, "http://127.0.0.1:8081", w.uncached.URL}
	for _, c := range p.Spec.Containers {
		if c.Name != "metricache" {
			continue
		}
		ports := map[string]string{}
		for _, port := range c.Ports {
			ports[port.Name] = child.FreeAddress()
			changes = append(changes, "=:"+port.Number, "="+ports[port.Name])
		}
		for _, mount := range c.Mounts {
			for _, volume := range p.Spec.Volumes {
				if volume.Name == mount.Name {
					changes = append(changes, mount.Path, volumes[volume.ConfigMap.Name+volume.Secret.Name])
				}
			}
		}
		command := exec.Command(binary)
		for _, variable := range c.Env {
			value := variable.Value + secrets[variable.From.Secret.Name+"/"+variable.From.Secret.Key] + fields[variable.From.Field.Path]
			if value == "" && strings.HasPrefix(variable.Name, "METRICACHE_") {
				w.Fatalf("%s has no value", variable.Name)
			}
			command.Env = append(command.Env, strings.NewReplacer(changes...).Replace(variable.Name+"="+value))
			changes = append(changes, "$("+variable.Name+")", value)
		}
		for _, argument := range c.Args {
			command.Args = append(command.Args, strings.NewReplacer(changes...).Replace(argument))
		}
		command.Args = append(command.Args, patientWithRedis, patientWithEpochs)
		w.Log(command.Args)
		command.Env = append(command.Env, moreEnv...)
		s := w.adopt(rig.Launch(w.Context(), command))
		if ready, err := rig.Do(w.Context(), http.MethodGet, "http://"+ports[c.Readiness.Get.Port]+c.Readiness.Get.Path, nil); err != nil || ready.Status != http.StatusOK || s.URL != "http://"+ports["http"] {
			w.Fatalf("the probe got %d, %v, and the API is at %s among %v", ready.Status, err, s.URL, ports)
		}
		if strings.Contains(s.Output(), `"level":"ERROR"`) {
			w.Fatalf("it started with an error:\n%s", s.Output())
		}
		w.podEnv = command.Env
		return s.as(gateway, "manager")
	}
	w.Fatal("the pod has no metricache container")
	return nil
}

func (s *server) caches() {
	s.Helper()
	s.ask(miss, commits(1, 2, rig.Period))
	s.ask(hit, commits(1, 2, rig.Period))
}

func TestChart(t *testing.T) {
	w := newWorld(t)
	gateway := w.gateway()
	w.tool("helm", "lint", "--strict", chart)
	manifests := w.tool("helm", "template", "r", chart, "--set", "auth.issuer="+gateway.Issuer.URL+",serviceMonitor.enabled=true,podDisruptionBudget.enabled=true",
		"--set", "catalog.files={registry.yaml},credential.tokenURL="+gateway.TokenURL(),
		"--values", w.write("values.yaml", "settings: {redis-max-keys: 2000000, tenant-scope: true, jwt-algorithms: [ES256, RS256]}"))
	w.contains(manifests, "kind: Service\n", "kind: ServiceMonitor", "kind: PodDisruptionBudget", "readOnlyRootFilesystem: true", "runAsNonRoot: true")
	w.runPod(w.podOf(manifests), gateway).caches()

	w.contains(manifests, "--service-key-file=")

	// Beside an upstream it needs no catalog, and nothing that is missing keeps its pod from starting.
	plain := w.tool("helm", "template", "r", chart)
	if strings.Contains(plain, "--catalog") || strings.Contains(plain, "optional: false") || strings.Count(plain, "optional: true") != 8 {
		t.Errorf("the defaults are:\n%s", plain)
	}
	w.contains(w.tool("helm", "template", "r", chart, "--set", "upstream.url="), "catalog/registry.yaml", "optional: false")

	killed := w.tool("helm", "template", "r", chart, "--set", "cache.enabled=false")
	if w.runPod(w.podOf(killed), gateway).ask(bypass+"disabled", commits(1, 2, rig.Period)); strings.Contains(killed, "secret") {
		t.Error("the kill switch needs a Secret")
	}
	for _, mistake := range []string{"cache.enable=false", "settings.clickhouse-password=x", "upstream.url=http://user:password@host", "cache.memory=400MiB"} {
		if exec.Command("helm", "template", "r", chart, "--set", mistake).Run() == nil {
			t.Errorf("the schema lets %s through", mistake)
		}
	}
}

func TestChartAsAnotherChartsSidecar(t *testing.T) {
	w := newWorld(t)
	gateway, parent := w.gateway(), t.TempDir()
	w.must(os.CopyFS(filepath.Join(parent, "charts", "metricache"), os.DirFS(chart)))
	w.must(os.Mkdir(filepath.Join(parent, "templates"), 0o700))
	for name, content := range map[string]string{
		"Chart.yaml":  "{apiVersion: v2, name: parent, version: 1.0.0, dependencies: [{name: metricache, version: '*'}]}",
		"values.yaml": "metricache: {standalone: false, compute: upstream, catalog: {files: [registry.yaml]}, upstream: {url: 'http://127.0.0.1:8081'}, auth: {issuer: '" + gateway.Issuer.URL + "'}}",
		"templates/app.yaml": `kind: Deployment
spec:
  template:
    spec:
      containers:
        {{- include "metricache.container" .Subcharts.metricache | nindent 8 }}
      volumes:
        {{- include "metricache.volumes" .Subcharts.metricache | nindent 8 }}`,
	} {
		w.must(os.WriteFile(filepath.Join(parent, name), []byte(content), 0o600))
	}
	manifests := w.tool("helm", "template", "r", parent)
	if w.runPod(w.podOf(manifests), gateway).caches(); strings.Count(manifests, "\nkind:") != 1 {
		t.Errorf("the sidecar brought objects of its own:\n%s", manifests)
	}
}

func TestCompose(t *testing.T) {
	w := newWorld(t)
	var project struct {
		Services map[string]struct {
			Command     []string          `json:"command"`
			Environment map[string]string `json:"environment"`
			Volumes     []struct {
				Source string `json:"source"`
				Target string `json:"target"`
			} `json:"volumes"`
			Health struct {
				Test []string `json:"test"`
			} `json:"healthcheck"`
		} `json:"services"`
	}
	w.must(json.Unmarshal([]byte(w.tool("docker-compose", "--file=../docker-compose.yml", "config", "--format=json")), &project))
	start := func(name string, changes ...string) *server {
		service, admin := project.Services[name], child.FreeAddress()
		local := strings.NewReplacer(append(changes, service.Volumes[0].Target, service.Volumes[0].Source, "=:9090", "="+admin,
			"clickhouse:8123/sample", clickhouse.HTTP+"/"+w.database, "USER=sample", "USER=locked", "PASSWORD=sample", "PASSWORD=locked-secret")...)
		command, health := exec.Command(binary), exec.Command(binary, service.Health.Test[2:]...)
		for _, argument := range service.Command {
			command.Args = append(command.Args, local.Replace(argument))
		}
		command.Env = []string{"METRICACHE_LISTEN=127.0.0.1:0"}
		for variable, value := range service.Environment {
			command.Env = append(command.Env, local.Replace(variable+"="+value))
		}
		s := w.adopt(rig.Launch(t.Context(), command))
		health.Env = command.Env
		w.must(health.Run())
		return s
	}
	w.uncached = start("analytics")
	start("metricache", "http://analytics:8080", w.uncached.URL, "redis:6379", miniredis.RunT(t).Addr()).caches()
}

package test

import (
	"encoding/json/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

// blocks returns a page's code blocks of one language.
func (w *world) blocks(page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(w.read("../docs/"+page), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func TestOwnTablesPageWorksAsWritten(t *testing.T) {
	w := &world{T: t}
	w.need("curl")
	w.must(clickhouse.Script(t.Context(), "", w.blocks("own-tables.md", "sql")[0]))
	folder, commands := t.TempDir(), w.blocks("own-tables.md", "sh")
	local := strings.NewReplacer("127.0.0.1:8123", clickhouse.HTTP, "127.0.0.1:8080", child.FreeAddress(), "curl ", "curl -i ")
	command := func(i int) *exec.Cmd {
		shell := exec.Command("bash", "-ec", "exec "+local.Replace(commands[i]))
		shell.Dir = folder
		shell.Env = append(os.Environ(), "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"), "METRICACHE_ADMIN_LISTEN=127.0.0.1:0")
		return shell
	}
	output := func(i int) string {
		text, err := command(i).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, text)
		}
		return string(text)
	}
	w.contains(output(0), strings.Replace(commands[1], "127.0.0.1:8123", clickhouse.HTTP, 1), commands[2])
	w.adopt(rig.Launch(t.Context(), command(1)))
	w.contains(output(2), `"value":42}`)
	w.eventually("it hits", func() bool { return strings.Contains(output(2), "Cache-Status: metricache; hit") })

	w.must(os.WriteFile(filepath.Join(folder, "catalog.yaml"), []byte(w.blocks("own-tables.md", "yaml")[0]), 0o600))
	w.eventually("the edited catalog answers", func() bool { return strings.HasSuffix(output(3), w.blocks("own-tables.md", "csv")[0]) })
}

func TestManualsExamplesAreAcceptedAndFitOurOpenAPI(t *testing.T) {
	w := newWorld(t)
	for _, catalog := range w.blocks("catalog.md", "yaml") {
		_, err := metric.ParseCatalog(metric.File{Content: []byte(catalog)})
		w.must(err)
	}
	w.must(clickhouse.Script(t.Context(), w.database, strings.ReplaceAll(w.blocks("catalog.md", "sql")[0], "CREATE TABLE", "CREATE TABLE IF NOT EXISTS")))
	document, err := openapi3.NewLoader().LoadFromFile("../docs/openapi.yaml")
	w.must(err)
	w.must(document.Validate(t.Context()))
	s := w.serve(w.miniredis(), w.holdsFlag())
	for _, request := range []string{
		w.blocks("api.md", "json")[0], w.blocks("operational-metrics.md", "json")[0],
		string(paged(sample.People(1, 9), `{"view":"breakdown","dimensions":["language"]`, 9, "")),
		string(rig.Request(sample.People(1, 9), september, rig.Metric("code.review_hours", rig.Histogram))),
		string(rig.CompareTo(commits(1, 9, rig.Period, byRepository, `{"view":"rollup"}`), october)),
		string(rig.Request(sample.People(1, 9), september,
			rig.Metric("code.review_hours", `{"view":"histogram","dimensions":["repository"]}`),
			rig.Metric("code.review_rate", `{"view":"timeseries","include_parts":true}`,
				`{"view":"rollup","dimensions":["repository"],"group_limit":{"count":1,"include_remainder":true}}`))),
	} {
		var value any
		w.must(json.Unmarshal([]byte(request), &value))
		w.must(document.Components.Schemas["Request"].Value.VisitJSON(value))
		w.fits(document, http.MethodPost, resultsCall, s.expect(http.StatusOK, []byte(request)))
	}
	w.fits(document, http.MethodPost, resultsCall, s.expect(http.StatusBadRequest, commits(1, 1)))
	w.fits(document, http.MethodGet, listingCall, s.call(http.StatusOK, http.MethodGet, listingCall, ""))
	w.fits(document, http.MethodPost, "/v1/holds", s.call(http.StatusCreated, http.MethodPost, "/v1/holds", ""))
}

package test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-json-experiment/json"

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
	w := &world{T: t, database: "your_database"}
	w.need("curl")
	w.must(clickhouse.Script(t.Context(), "", "CREATE DATABASE "+w.database))
	w.must(clickhouse.Script(t.Context(), w.database, w.blocks("own-tables.md", "sql")[0]))
	address, commands := child.FreeAddress(), w.blocks("own-tables.md", "sh")
	local := strings.NewReplacer("127.0.0.1:8123", clickhouse.HTTP, "127.0.0.1:8080", address, "metricache serve &", "exec metricache serve")
	start := exec.Command("bash", "-ec", local.Replace(commands[0]))
	start.Dir = filepath.Dir(w.write("catalog.yaml", w.blocks("own-tables.md", "yaml")[0]))
	start.Env = append(os.Environ(), "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"), "METRICACHE_ADMIN_LISTEN=127.0.0.1:0")
	w.adopt(rig.Launch(t.Context(), start))
	w.contains(w.tool("bash", "-ec", local.Replace(commands[1]+commands[1])), `"value":3`, "Cache-Status: metricache; hit")
}

func TestManualsExamplesAreAcceptedAndFitOurOpenAPI(t *testing.T) {
	w := newWorld(t)
	_, err := metric.ParseCatalog(metric.File{Content: []byte(w.blocks("catalog.md", "yaml")[0])})
	w.must(err)
	document, err := openapi3.NewLoader().LoadFromFile("../docs/openapi.yaml")
	w.must(err)
	w.must(document.Validate(t.Context()))
	s := w.serve(w.miniredis(), w.holdsFlag())
	for _, request := range []string{
		w.blocks("api.md", "json")[0], w.blocks("operational-metrics.md", "json")[0],
		string(paged(sample.People(1, 9), `{"view":"breakdown","dimensions":["language"]`, 9, "")),
		string(rig.Request(sample.People(1, 9), september, rig.Metric("code.review_hours", rig.Histogram))),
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

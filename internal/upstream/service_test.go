package upstream

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

// service is an analytics service in memory, in which everyone's value is 1.
type service struct {
	*testing.T
	client      *Client
	definitions *Definitions

	mu    sync.Mutex
	asked []askedJSON
	// change, if set, returns the status and body to send in place of a reply.
	change func(asked askedJSON, body string) (int, string)
}

type askedJSON struct {
	Entity  metric.Entity  `json:"entity"`
	Period  jsontext.Value `json:"period"`
	Metrics []struct {
		Key   string `json:"metric_key"`
		Views []struct {
			Kind metric.Kind `json:"view"`
		} `json:"views"`
	} `json:"metrics"`
}

func newService(t *testing.T) *service {
	s := &service{T: t}
	log, registry := slog.New(slog.DiscardHandler), prometheus.NewRegistry()
	store, err := cache.New(cache.Options{URL: cache.MemoryOnly, TTL: time.Hour, Log: log, Registry: registry})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close(context.Background()) })
	s.client = NewClient(ClientOptions{
		URL: &url.URL{Scheme: "http", Host: "service"}, Transport: s, Queries: flow.NewFair(4), Timeout: 30 * time.Second, MaxBytes: 1 << 24,
	})
	s.definitions = NewDefinitions(DefinitionsOptions{Client: s.client, Signals: store.Signals(), Log: log})
	return s
}

func (s *service) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
	}
	var asked askedJSON
	if err := json.UnmarshalRead(r.Body, &asked); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked = append(s.asked, asked)
	status, body := http.StatusOK, asked.reply()
	if s.change != nil {
		status, body = s.change(asked, body)
	}
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func (a askedJSON) reply() string {
	var results []string
	for _, m := range a.Metrics {
		var views []string
		for _, view := range m.Views {
			var rows []string
			for _, id := range a.Entity.IDs {
				rows = append(rows, fmt.Sprintf(`{"entity_id":%q,"value":1,"n":5,"bins":[]}`, id))
			}
			views = append(views, fmt.Sprintf(`{"view":%q,"values":[%s]}`, view.Kind, strings.Join(rows, ",")))
		}
		results = append(results, fmt.Sprintf(`{"metric_key":%q,"computation":"sum","views":[%s],`+
			`"selection":{"metric_key":%[1]q,"entity":%[3]s,"period":%[4]s,"filters":[]}}`,
			m.Key, strings.Join(views, ","), metric.Marshal(a.Entity), a.Period))
	}
	return `{"metrics":[` + strings.Join(results, ",") + `]}`
}

// sizes returns how many people each request so far was for.
func (s *service) sizes() []int {
	var sizes []int
	for _, asked := range s.asked {
		sizes = append(sizes, len(asked.Entity.IDs))
	}
	return sizes
}

func people(count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = fmt.Sprintf("5a3b1e00-0000-4000-9000-%012d", i)
	}
	return ids
}

var testCaller = fragment.Caller{Tenant: "tenant", Header: http.Header{"Authorization": {"Bearer token"}}}

func wantOf(key string, kind metric.Kind, ids ...string) *fragment.Want {
	day := time.Date(2026, 9, 1, 0, 0, 0, 0, time.UTC)
	m := metric.Metric{Key: key, EntityType: metric.Person}.WithLabels(metric.Labels{})
	view := &metric.View{Kind: kind, Tenant: testCaller.Tenant, Metric: m, Period: metric.Days(day, day)}
	return &fragment.Want{Route: &fragment.Route{View: view}, IDs: slices.Clone(ids), Everyone: len(ids) == 0}
}

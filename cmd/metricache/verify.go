package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/route"
)

type verifyCommand struct {
	config.Config `embed:""`

	Tenant   tenantID `required:"" group:"Verify" placeholder:"UUID" help:"The tenant whose results are compared."`
	Token    string   `group:"Verify" help:"A bearer token of that tenant for the upstream. A service token sees everyone."`
	Requests string   `group:"Verify" placeholder:"FILE" help:"Requests to compare, one JSON document after another. By default they are made from the catalog."`
	People   int      `group:"Verify" default:"10" help:"How many people a request that is made from the catalog asks for."`
}

func (c *verifyCommand) Run() error {
	tenant := string(c.Tenant)
	c.Cache = false // the warehouse computes all, and nothing is stored
	s := newStack(&c.Config)
	defer s.close()
	if s.service == nil {
		return errors.New("--upstream-url is required")
	}
	if err := s.open(); err != nil {
		return err
	}
	ctx := context.Background()
	requests, err := c.requests(ctx, s, tenant)
	if err != nil {
		return err
	}
	header := http.Header{auth.TenantHeader: {tenant}}
	if token := strings.TrimSpace(c.Token); token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	differing := 0
	for i, body := range requests {
		// A second try tells a difference from a rebuild between the two answers.
		differences, err := s.compare(ctx, tenant, header, body)
		if err == nil && len(differences) > 0 {
			differences, err = s.compare(ctx, tenant, header, body)
		}
		if err != nil {
			return fmt.Errorf("request %d: %w", i+1, err)
		}
		for _, d := range differences {
			fmt.Printf("request %d: %s: %s: the warehouse has %s, the upstream %s\n", i+1, d.Metric, d.Path, d.Ours, d.Theirs)
		}
		differing += min(1, len(differences))
	}
	fmt.Printf("%d of %d requests agree\n", len(requests)-differing, len(requests))
	if differing > 0 {
		return errors.New("the results differ; check --tenant-scope, --peers and the catalog's version, and keep --compute upstream until they agree")
	}
	return nil
}

func (c *verifyCommand) requests(ctx context.Context, s *stack, tenant string) (requests [][]byte, err error) {
	if c.Requests != "" {
		requests, err = readRequests(c.Requests)
	} else {
		requests, err = s.sampleRequests(ctx, tenant, c.People)
	}
	if err == nil && len(requests) == 0 {
		err = errors.New("there is nothing to compare: no requests, or no rows for this tenant")
	}
	return requests, err
}

func readRequests(name string) (requests [][]byte, err error) {
	content, err := os.ReadFile(name)
	if err == nil {
		content, err = metric.Text(content)
	}
	for documents := jsontext.NewDecoder(bytes.NewReader(content)); err == nil; {
		var request jsontext.Value
		if request, err = documents.ReadValue(); errors.Is(err, io.EOF) {
			return requests, nil
		}
		requests = append(requests, request.Clone())
	}
	return nil, fmt.Errorf("%s: %w", name, err)
}

// sampleRequests asks for every view of every metric, for some people who have rows, over its last 45 days of data.
func (s *stack) sampleRequests(ctx context.Context, tenant string, people int) (requests [][]byte, err error) {
	for _, m := range s.catalog.Load().Sorted() {
		if m.EntityType == metric.Tenant && !s.TenantMetrics || m.Computation.Extended() {
			continue
		}
		ids, last, err := s.warehouse.Sample(ctx, tenant, m, people)
		if err != nil {
			return nil, fmt.Errorf("sample %s: %w", m.Key, err)
		}
		if len(ids) == 0 {
			fmt.Printf("skipped %s: it has no rows for this tenant\n", m.Key)
			continue
		}
		request := metric.Request{EntityType: m.EntityType}
		for _, views := range route.Views(m) {
			requests = append(requests, metric.Marshal(metric.Body{
				Entity: request.Entity(ids), Period: metric.Days(last.Add(-44*24*time.Hour), last).Span(), Metrics: []jsontext.Value{metric.Ask(views...)},
			}))
		}
	}
	return requests, nil
}

func (s *stack) compare(ctx context.Context, tenant string, header http.Header, body []byte) ([]route.Difference, error) {
	theirs, err := s.service.Results(ctx, tenant, header, body)
	if err != nil {
		return nil, err
	}
	if theirs.Status == http.StatusUnauthorized || theirs.Status == http.StatusForbidden {
		return nil, fmt.Errorf("the upstream answered %d; give --token a current service token of this tenant", theirs.Status)
	}
	var ours fragment.Answer
	plan, err := s.parse(tenant, body)
	if err == nil {
		ours, err = s.engine.Answer(ctx, fragment.Ask{Plan: plan})
	}
	if err == nil && theirs.Status == http.StatusOK {
		return route.Compare(ours.Body, theirs.Body)
	}
	_, invalid := errors.AsType[*metric.Violation](err)
	if (invalid || errors.Is(err, metric.ErrShape)) && (theirs.Status == http.StatusBadRequest || theirs.Status == http.StatusUnprocessableEntity) {
		return nil, nil
	}
	d := route.Difference{Metric: "the whole request", Path: "status", Ours: "a result", Theirs: fmt.Sprint("status ", theirs.Status)}
	if err != nil {
		d.Ours = fmt.Sprintf("an error (%v)", err)
	}
	var asked struct {
		Metrics []metric.Definition `json:"metrics"`
	}
	if json.Unmarshal(body, &asked) == nil && len(asked.Metrics) == 1 {
		d.Metric = asked.Metrics[0].Key
	}
	return []route.Difference{d}, nil
}

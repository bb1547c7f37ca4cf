package main

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/route"
	"github.com/metricache/metricache/internal/server"
)

// sampledDays is how many of a metric's last days a request that is made from the catalog covers.
const sampledDays = 45

func (c *verifyCommand) requests(ctx context.Context, stack *server.Stack) (requests [][]byte, err error) {
	if c.Requests != "" {
		requests, err = readRequests(c.Requests)
	} else {
		requests, err = c.sampleRequests(ctx, stack)
	}
	if err == nil && len(requests) == 0 {
		err = errors.New("there is nothing to compare: no requests, or no rows for this tenant")
	}
	return requests, err
}

func readRequests(name string) ([][]byte, error) {
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	text, err := metric.Text(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var requests [][]byte
	documents := jsontext.NewDecoder(bytes.NewReader(text))
	for {
		request, err := documents.ReadValue()
		if errors.Is(err, io.EOF) {
			return requests, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		requests = append(requests, request.Clone())
	}
}

// sampleRequests asks for every view of every metric, for some people who have rows.
func (c *verifyCommand) sampleRequests(ctx context.Context, stack *server.Stack) ([][]byte, error) {
	var requests [][]byte
	tenant := string(c.Tenant)
	for _, m := range stack.Catalog.Current().Sorted() {
		turnedOff := m.EntityType == metric.Tenant && !c.TenantMetrics
		if turnedOff || m.Computation.Extended() || m.Mapped() {
			continue
		}
		ids, last, err := stack.Warehouse.Sample(ctx, tenant, m, c.People)
		if err != nil {
			return nil, fmt.Errorf("sample %s: %w", m.Key, err)
		}
		if len(ids) == 0 {
			fmt.Printf("skipped %s: it has no rows for this tenant\n", m.Key)
			continue
		}
		for _, views := range route.SampleViews(m, tenant, metric.Days(last.AddDate(0, 0, 1-sampledDays), last)) {
			requests = append(requests, metric.RequestFor(ids, views...).Body())
		}
	}
	return requests, nil
}

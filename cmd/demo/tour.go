package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

func (d *demo) request(ids []string, metrics ...string) []byte {
	return rig.Request(ids, metric.Days(d.yesterday.AddDate(0, 0, -179), d.yesterday).Span(), metrics...)
}

func (d *demo) tour(ctx context.Context) (err error) {
	dashboard := func(first, last int) []byte {
		return d.request(sample.People(first, last), rig.Metric("code.commits", rig.Period, rig.Peer), rig.Metric("code.review_hours", rig.Period, rig.Peer))
	}
	show := func(server *rig.Server, what string, body []byte, bearer string, status int) {
		if err != nil {
			return
		}
		var reply rig.Reply
		if reply, err = server.Post(ctx, body, "Authorization", bearer); err == nil && reply.Status != status {
			err = fmt.Errorf("%s: status %d: %s", what, reply.Status, reply.Body)
		}
		outcome := "Cache-Status: " + reply.Header.Get("Cache-Status")
		if reply.Status != http.StatusOK {
			outcome = fmt.Sprint(reply.Status, " ", http.StatusText(reply.Status))
		}
		fmt.Printf("  %-52s %7.1f ms  %s\n", what, reply.Took.Seconds()*1000, outcome)
	}

	fmt.Println("\nGateway token -> metricache sidecar -> analytics service -> ClickHouse")
	show(d.sidecar, "Cold: 38 people", dashboard(1, 38), d.bearer, http.StatusOK)
	show(d.sidecar, "Warm: the same again", dashboard(1, 38), d.bearer, http.StatusOK)
	show(d.sidecar, "Partial: 40 people, so the service is asked for 2", dashboard(1, 40), d.bearer, http.StatusOK)
	d.gateway.Hide("guest", sample.Person(7))
	show(d.sidecar, "The same, by a user who may not see one of them", dashboard(1, 40), d.gateway.Bearer(sample.Tenant, "guest", nil), http.StatusForbidden)
	if err == nil {
		err = sample.Rebuild(ctx, d.clickhouse, database, "code_observations")
	}
	show(d.sidecar, "After a rebuild of the table: new numbers", dashboard(1, 40), d.bearer, http.StatusOK)
	show(d.sidecar, "Warm again", dashboard(1, 40), d.bearer, http.StatusOK)

	fmt.Println("\nGateway token -> metricache with --compute warehouse -> ClickHouse")
	show(d.direct, "Cold: one person", dashboard(100, 100), d.bearer, http.StatusOK)
	show(d.direct, "A first visit to another person", dashboard(900, 900), d.bearer, http.StatusOK)

	fmt.Println("\nOperational metrics, from the same server")
	sandboxes := func(last int, metrics ...string) []byte {
		return rig.Request(sample.People(1, last), metric.Days(d.yesterday, d.yesterday).Span(), metrics...)
	}
	show(d.direct, "A counter's increase by the hour, a page of it", sandboxes(1000, rig.Metric("sandbox.requests", `{"view":"timeseries","bucket":"hour","page":{"size":500}}`)), d.bearer, http.StatusOK)
	show(d.direct, "The five busiest of 1,000 sandboxes", sandboxes(1000, rig.Metric("sandbox.cpu_p95", `{"view":"top","count":5}`)), d.bearer, http.StatusOK)
	show(d.direct, "The idlest of 100, from the same population", sandboxes(100, rig.Metric("sandbox.cpu_p95", `{"view":"top","count":1,"order":"lowest"}`)), d.bearer, http.StatusOK)
	return err
}

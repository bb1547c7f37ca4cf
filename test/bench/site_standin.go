package main

import (
	"context"
	"os"
	"time"

	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/insight"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

// withStandIn runs measure on a stand-in for Insight, over the sample warehouse.
func (b *bench) withStandIn(measure func(*site)) {
	const database = "later"
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	clickhouse := must(embedded.Start(ctx, os.Stderr))
	defer clickhouse.Close()
	check(sample.Load(ctx, clickhouse, database, *people, 365, time.Now().UTC()))
	check(insight.Reshape(ctx, clickhouse, database, *people))
	check(clickhouse.Script(ctx, database, "SYSTEM STOP MERGES")) // one would take a core, and move epochs
	go flushLogs(ctx, clickhouse)

	dir := must(os.MkdirTemp(b.dir, "gateway-"))
	gateway := must(rig.NewGateway(dir))
	defer gateway.Close()
	standIn := must(insight.Start(ctx, insight.Options{ClickHouse: clickhouse, Database: database, Gateway: gateway}))
	defer standIn.Close()
	measure(&site{
		ctx:        ctx,
		name:       "a stand-in for Insight",
		url:        standIn.URL,
		flags:      standIn.Flags(),
		credential: must(gateway.NewCredential(dir, "metricache")),
		clickhouse: clickhouse,
		database:   database,
		table:      insight.CodeTable,
		resolved:   true,
		tenant:     sample.Tenant,
		bearer:     gateway.Bearer(sample.Tenant, "manager", nil),
		people:     sample.People(1, *people),
	})
}

// flushLogs writes the query log every second, as the ClickHouse under the real Insight is set to.
func flushLogs(ctx context.Context, clickhouse *embedded.ClickHouse) {
	for {
		select {
		case <-time.After(time.Second):
			_, _ = clickhouse.Query(ctx, "", "SYSTEM FLUSH LOGS")
		case <-ctx.Done():
			return
		}
	}
}

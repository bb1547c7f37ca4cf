// Command demo runs metricache as a sidecar in front of an analytics service,
// on a real ClickHouse with sample data, and shows what it does.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

const (
	database = "demo"
	people   = 1000
)

// demo is what the tour talks to.
type demo struct {
	clickhouse      *embedded.ClickHouse
	gateway         *rig.Gateway
	sidecar, direct *rig.Server
	bearer          string
	yesterday       time.Time
}

func main() {
	once := flag.Bool("once", false, "exit after the tour")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *once)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, once bool) error {
	dir, err := os.MkdirTemp("", "metricache-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	d := demo{yesterday: time.Now().UTC().AddDate(0, 0, -1)}
	fmt.Println("Starting ClickHouse")
	if d.clickhouse, err = embedded.Start(ctx, os.Stdout); err != nil {
		return err
	}
	defer d.clickhouse.Close()
	fmt.Printf("Generating a year of sample data for %d people\n", people)
	if err := sample.Load(ctx, d.clickhouse, database, people, 365, d.yesterday); err != nil {
		return err
	}
	fmt.Println("Building metricache")
	binary, err := rig.Build(ctx, dir)
	if err != nil {
		return err
	}
	catalog := filepath.Join(dir, "catalog.yaml")
	if err := os.WriteFile(catalog, sample.Catalog, 0o600); err != nil {
		return err
	}
	redis, err := miniredis.Run()
	if err != nil {
		return err
	}
	defer redis.Close()
	if d.gateway, err = rig.NewGateway(dir); err != nil {
		return err
	}
	defer d.gateway.Close()
	d.bearer = d.gateway.Bearer(sample.Tenant, "manager", nil)

	serve := func(flags ...string) (*rig.Server, error) {
		return rig.Serve(ctx, binary, slices.Concat(d.gateway.Flags(), flags,
			[]string{"--catalog=" + catalog, "--clickhouse-url=clickhouse://" + d.clickhouse.Native + "/" + database, "--tenant-metrics"})...)
	}
	service, err := serve() // with no cache, metricache is an analytics service
	if err != nil {
		return err
	}
	defer service.Stop()
	if d.sidecar, err = serve("--upstream-url="+service.URL, "--redis-url=redis://"+redis.Addr()); err != nil {
		return err
	}
	defer d.sidecar.Stop()
	if d.direct, err = serve("--redis-url=redis://" + redis.Addr()); err != nil {
		return err
	}
	defer d.direct.Stop()
	if err := d.tour(ctx); err != nil || once {
		return err
	}
	fmt.Printf("\nStill serving; Ctrl-C stops everything. The sidecar's status page is at %s. Try this twice:\n\n", d.sidecar.Admin)
	fmt.Printf("curl -si %s/v1/metric-results -H 'Content-Type: application/json' -H 'Authorization: %s' -d '%s'\n",
		d.sidecar.URL, d.bearer, d.request(sample.People(500, 501), rig.Metric("support.tickets", rig.Period, rig.Peer)))
	<-ctx.Done()
	return nil
}

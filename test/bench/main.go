// Command bench measures the real binary beside nginx and the uncached service,
// all in one run and on loopback, and checks the replies that it times.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

var (
	people    = flag.Int("people", 2000, "the size of the warehouse")
	script    = flag.String("warehouse", "", "SQL that builds a warehouse from the parameter people; by default the sample's")
	database  = flag.String("database", "bench", "the warehouse's database")
	catalog   = flag.String("catalog", "", "the warehouse's catalog; by default the sample's")
	running   = flag.String("clickhouse", "", "HTTP_PORT,NATIVE_PORT of a scratch ClickHouse on loopback that holds the warehouse already; its tables get changed")
	count     = flag.Int("screens", 100, "different screens in a run of first visits")
	seconds   = flag.Float64("seconds", 3, "the length of a run of repeats")
	only      = flag.String("only", "person,roster,chart,latency,maintained,gauges", "the parts to run; there are also sidecar, shards, hostile and mapped")
	profileTo = flag.String("profile", "", "a folder for CPU profiles of the repeats")
)

// bench is what every part measures with.
type bench struct {
	ctx         context.Context
	dir, binary string
	clickhouse  *embedded.ClickHouse
	gateway     *rig.Gateway
	redis       string
	prefixes    int
	screens     screens
	uncached    *rig.Server
	// The yardsticks: the time of the reference scan, and reads of system.tables.
	scan        time.Duration
	tablesReads load
	targets     []string
}

// failure carries an error up to main, past the deferred calls that end the processes.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	flag.Parse()
	defer func() {
		if cause := recover(); cause != nil {
			if f, ok := cause.(failure); ok {
				fmt.Fprintln(os.Stderr, "bench:", f)
				os.Exit(1)
			}
			panic(cause)
		}
	}()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b := &bench{ctx: ctx, dir: must(os.MkdirTemp("", "metricache-bench-")), redis: child.FreeAddress()}
	defer os.RemoveAll(b.dir)
	b.binary = must(rig.Build(ctx, b.dir))
	if *only == "sidecar" { // it brings its own warehouse and services
		b.measureSidecar()
		b.printTargets()
		return
	}
	defer b.openWarehouse()()
	defer must(rig.Redis(ctx, "redis-server", b.dir, b.redis, "--save", "")).Kill()
	b.gateway = must(rig.NewGateway(b.dir))
	defer b.gateway.Close()
	b.uncached = b.serve("--cache=false")
	defer b.uncached.Stop()
	b.screens = b.readScreens(must(metric.ParseCatalog(metric.File{Name: *catalog, Content: must(os.ReadFile(*catalog))})))
	b.measureYardsticks()
	parts := map[string]func(){
		"person":     func() { b.measureScreen("person", b.screens.person, 1.5, 0.7) },
		"roster":     func() { b.measureScreen("roster", b.screens.roster, 0.49, 0.5) },
		"chart":      func() { b.measureScreen("chart", b.screens.chart, 0.49, 0) },
		"latency":    b.measureLatency,
		"maintained": b.measureMaintained,
		"sidecar":    b.measureSidecar,
		"shards":     b.measureShards,
		"mapped":     func() { b.measureMapped("author_email"); b.measureMapped("repo") },
		"hostile":    b.measureHostile,
		"gauges":     func() { b.measureGauges("LowCardinality(String)"); b.measureGauges("String") },
	}
	for part := range strings.SplitSeq(*only, ",") {
		if parts[part] == nil {
			check(errors.New("--only has no part " + part))
		}
		parts[part]()
	}
	b.printTargets()
}

func (b *bench) printTargets() {
	fmt.Printf("\n| Case | Measured | Target | Met |\n|---|---|---|---|\n%s\n", strings.Join(b.targets, "\n"))
}

func (b *bench) openWarehouse() (closeIt func()) {
	if *catalog == "" {
		*catalog = filepath.Join(b.dir, "catalog.yaml")
		check(os.WriteFile(*catalog, sample.Catalog, 0o600))
	}
	if http, native, ok := strings.Cut(*running, ","); ok {
		b.clickhouse = &embedded.ClickHouse{HTTP: "127.0.0.1:" + http, Native: "127.0.0.1:" + native}
		return func() {}
	}
	b.clickhouse = b.startWarehouse(embedded.Setup{})
	return b.clickhouse.Close
}

func (b *bench) startWarehouse(setup embedded.Setup) *embedded.ClickHouse {
	server := must(setup.Start(b.ctx, os.Stderr))
	var err error
	if *script == "" {
		err = sample.Load(b.ctx, server, *database, *people, 365, time.Now().UTC())
	} else {
		err = server.Script(b.ctx, "", string(must(os.ReadFile(*script))), "param_people="+strconv.Itoa(*people))
	}
	if err != nil {
		server.Close()
	}
	check(err)
	return server
}

func (b *bench) sql(statement string) string {
	return must(b.clickhouse.Query(b.ctx, *database, statement))
}

// serve starts a server with default settings, on keys that no earlier one has used.
func (b *bench) serve(flags ...string) *rig.Server {
	b.prefixes++
	return must(rig.Serve(b.ctx, b.binary, slices.Concat([]string{
		"--auth=header", "--catalog=" + *catalog, "--clickhouse-url=clickhouse://" + b.clickhouse.Native + "/" + *database,
		"--redis-url=redis://" + b.redis, fmt.Sprintf("--redis-prefix=bench%d:", b.prefixes),
	}, flags)...))
}

// rebuild gives every table a new identity, as dbt's swap does, without the wait
// for a copy. To change the numbers it also counts one day's rows twice.
func (b *bench) rebuild(changeNumbers bool) {
	for i, table := range b.screens.tables {
		b.sql("CREATE TABLE bench_aside CLONE AS " + table)
		if changeNumbers && i > 0 { // the first holds the cohorts
			b.sql("INSERT INTO bench_aside SELECT DISTINCT * FROM " + table + " WHERE metric_date = '" + b.screens.days(1, 0).To + "'")
		}
		b.sql("EXCHANGE TABLES bench_aside AND " + table)
		b.sql("DROP TABLE bench_aside SYNC")
	}
}

func (b *bench) target(name, unit string, measured float64, bound string, target float64) {
	met := map[bool]string{true: "yes", false: "**no**"}[bound == "at most" && measured <= target || bound == "at least" && measured >= target]
	b.targets = append(b.targets, fmt.Sprintf("| %s | %.3g%s | %s %g | %s |", name, measured, unit, bound, target, met))
}

// Package test drives the real binary against a real ClickHouse and Redis.
package test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

var (
	clickhouse  *embedded.ClickHouse
	binary      string
	catalogFile string
	// racing is set under go test -race, which the server is then built with too.
	racing bool
)

func TestMain(m *testing.M) {
	// Most parallel tests wait for timers, so more of them run at once than there are cores. A flag still overrides this.
	_ = flag.Set("test.parallel", "8")
	if err := setUp(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func setUp(m *testing.M) error {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "metricache-test-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	info, _ := debug.ReadBuildInfo()
	racing = slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if binary, err = rig.Build(ctx, dir, fmt.Sprint("-race=", racing)); err != nil {
		return err
	}
	catalogFile = filepath.Join(dir, "catalog.yaml")
	if err := os.WriteFile(catalogFile, sample.Catalog, 0o600); err != nil {
		return err
	}
	if clickhouse, err = embedded.Start(ctx, os.Stderr); err != nil {
		return err
	}
	defer clickhouse.Close()
	// The embedded engine aborts when an idle native connection is reset, as that of a killed server can be.
	shield, err := newLink(clickhouse.Native)
	if err != nil {
		return err
	}
	clickhouse.Native = shield.address
	if m.Run() != 0 {
		fmt.Fprintf(os.Stderr, "ClickHouse printed: %.3000s\n", clickhouse.Output())
	}
	return nil
}

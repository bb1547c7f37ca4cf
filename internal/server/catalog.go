package server

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/metricache/metricache/internal/metric"
)

// Catalog keeps the catalog in step with its files.
type Catalog struct {
	names   []string
	log     *slog.Logger
	failed  prometheus.Gauge
	current atomic.Pointer[metric.Catalog]
	loaded  []metric.File // as last read, good or bad
	problem atomic.Pointer[error]
}

func newCatalog(names []string, log *slog.Logger, registry prometheus.Registerer) *Catalog {
	c := &Catalog{names: names, log: log}
	c.failed = promauto.With(registry).NewGauge(prometheus.GaugeOpts{
		Name: "metricache_catalog_reload_failed", Help: "1 while the catalog's files are bad, and an older catalog or none is in use.",
	})
	c.current.Store(&metric.Catalog{})
	return c
}

// Current returns the last good catalog, which is empty if there has been none.
func (c *Catalog) Current() *metric.Catalog { return c.current.Load() }

// failure returns why the files were last found bad, unless they have been good since.
func (c *Catalog) failure() error {
	if err := c.problem.Load(); err != nil {
		return *err
	}
	return nil
}

func (c *Catalog) read() ([]metric.File, error) {
	var files []metric.File
	for _, name := range c.names {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("--catalog: %w", err)
		}
		files = append(files, metric.File{Name: name, Content: content})
	}
	return files, nil
}

// load replaces the catalog, unless the files are bad.
func (c *Catalog) load() error {
	if len(c.names) == 0 {
		return nil
	}
	files, err := c.read()
	c.loaded = files
	var catalog *metric.Catalog
	if err == nil {
		catalog, err = metric.ParseCatalog(files...)
	}
	c.problem.Store(&err)
	if err != nil {
		c.failed.Set(1)
		return err
	}
	c.failed.Set(0)
	c.current.Store(catalog)
	return nil
}

// watch reloads the catalog on a signal, or when its files have changed and then stayed the same for a
// moment, which a half-written one does not. It compares contents, because a ConfigMap changes by swapping a link.
func (c *Catalog) watch(ctx context.Context, hangUps <-chan os.Signal) {
	var before []metric.File
	ticks := time.Tick(time.Second)
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangUps:
			c.reload()
		case <-ticks:
			files, _ := c.read()
			if reflect.DeepEqual(files, before) && !reflect.DeepEqual(files, c.loaded) {
				c.reload()
			}
			before = files
		}
	}
}

func (c *Catalog) reload() {
	if err := c.load(); err != nil {
		c.log.Error("the catalog was not reloaded; the old one stays", "error", err)
	} else {
		c.log.Info("the catalog was reloaded", "metrics", len(c.Current().Metrics))
	}
}

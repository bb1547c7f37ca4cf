package main

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/metricache/metricache/internal/metric"
)

func (s *stack) readCatalog() (files []metric.File, err error) {
	for _, name := range s.Catalog {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("--catalog: %w", err)
		}
		files = append(files, metric.File{Name: name, Content: content})
	}
	return files, nil
}

// loadCatalog replaces the catalog, unless the files are bad.
func (s *stack) loadCatalog() (err error) {
	if s.catalogFiles, err = s.readCatalog(); err != nil {
		return err
	}
	catalog, err := metric.ParseCatalog(s.catalogFiles...)
	if err == nil {
		s.catalog.Store(catalog)
	}
	return err
}

// watchCatalog reloads the catalog on a signal, or when its files have changed
// and then stayed the same for a moment, which a half-written one does not. It
// compares contents, because a ConfigMap changes by swapping a link.
func (s *stack) watchCatalog(ctx context.Context, hangUps <-chan os.Signal) {
	failed := promauto.With(s.registry).NewGauge(prometheus.GaugeOpts{
		Name: "metricache_catalog_reload_failed", Help: "1 while the catalog's files are bad and an older catalog is in use.",
	})
	var last []metric.File
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-hangUps:
		case <-ticks:
			files, _ := s.readCatalog()
			settled := reflect.DeepEqual(files, last)
			if last = files; !settled || reflect.DeepEqual(files, s.catalogFiles) {
				continue
			}
		}
		if err := s.loadCatalog(); err != nil {
			failed.Set(1)
			s.log.Error("the catalog was not reloaded; the old one stays", "error", err)
		} else {
			failed.Set(0)
			s.log.Info("the catalog was reloaded", "metrics", len(s.catalog.Load().Metrics))
		}
	}
}

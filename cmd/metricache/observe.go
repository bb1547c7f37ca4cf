package main

import (
	"context"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/metricache/metricache/api/admin"
	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/doctor"
)

// traced wraps handler in spans if the standard variables name an exporter. flush sends the last ones.
func (s *stack) traced(ctx context.Context, handler http.Handler) (_ http.Handler, flush func(), err error) {
	asked := os.Getenv("OTEL_TRACES_EXPORTER") + os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") + os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
	if asked == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return handler, func() {}, nil
	}
	exporter, err := autoexport.NewSpanExporter(ctx)
	if err != nil {
		return nil, nil, blame("OTEL_TRACES_EXPORTER", err)
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "metricache"), attribute.String("service.version", version())), resource.WithFromEnv())
	if err != nil {
		return nil, nil, blame("OTEL_RESOURCE_ATTRIBUTES", err)
	}
	provider := trace.NewTracerProvider(trace.WithBatcher(exporter), trace.WithResource(service))
	otel.SetTracerProvider(provider)
	otel.SetTextMapPropagator(propagation.TraceContext{})
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { s.log.Warn("traces were not sent", "error", err) }))
	return otelhttp.NewHandler(handler, "request"), func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = provider.Shutdown(ctx)
	}, nil
}

func (s *stack) relations() []epoch.Relation {
	return fragment.Relations(s.engine.Compiler, s.catalog.Load(), s.policy())
}

// statusPage returns the page, which records its history until ctx ends.
func (s *stack) statusPage(ctx context.Context) *admin.Page {
	page := &admin.Page{Version: version(), Mode: s.Mode(), Metrics: s.registry}
	if s.cache != nil {
		page.Epochs, page.Relations = s.engine.Epochs, s.relations
		if s.RedisURL != cache.MemoryOnly {
			page.Checks = append(page.Checks, admin.Check{Name: "Redis", Probe: s.cache.Ping})
		}
	}
	if s.clickhouse != nil {
		page.Checks = append(page.Checks, admin.Check{Name: "ClickHouse", Probe: func(ctx context.Context) error {
			return s.clickhouse.Query(ctx, "health", "SELECT 1", nil, func(driver.Rows) error { return nil })
		}})
	}
	if s.service != nil {
		page.Checks = append(page.Checks, admin.Check{Name: "Upstream", Probe: func(ctx context.Context) error { return doctor.PingUpstream(ctx, s.service) }})
	}
	if s.maintainer != nil {
		page.Maintenance = s.maintenanceFacts
	}
	go page.Record(ctx)
	return page
}

package server

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"
)

func tracingAskedFor() bool {
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return false
	}
	names := []string{"OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"}
	return slices.ContainsFunc(names, func(name string) bool { return os.Getenv(name) != "" })
}

// traced wraps handler in spans if the standard variables name an exporter. flush sends the last ones.
func (s *Stack) traced(handler http.Handler, version string) (_ http.Handler, flush func(), err error) {
	if !tracingAskedFor() {
		return handler, func() {}, nil
	}
	ctx := context.Background()
	exporter, err := autoexport.NewSpanExporter(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("OTEL_TRACES_EXPORTER: %w", err)
	}
	ours := resource.WithAttributes(attribute.String("service.name", "metricache"), attribute.String("service.version", version))
	service, err := resource.New(ctx, ours, resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := trace.NewTracerProvider(trace.WithBatcher(exporter), trace.WithResource(service))
	otel.SetTracerProvider(provider)
	otel.SetTextMapPropagator(propagation.TraceContext{})
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { s.log.Warn("traces were not sent", "error", err) }))
	flush = func() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = provider.Shutdown(ctx)
	}
	return otelhttp.NewHandler(handler, "request"), flush, nil
}

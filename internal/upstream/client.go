// Package upstream computes fragments with narrowed requests to the analytics
// service, and follows its metric definitions.
package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

// NewTransport returns a transport that leaves bodies as they are and uses no proxy from the environment.
func NewTransport() *http.Transport {
	return &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout: 5 * time.Second,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     30 * time.Second,
		DisableCompression:  true,
	}
}

// Client makes bounded requests to the analytics service.
type Client struct {
	URL       *url.URL
	Transport http.RoundTripper
	Queries   *flow.Fair
	Timeout   time.Duration
	MaxBytes  int
}

// Response is a complete reply.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// Results posts a metric-results request with the caller's headers, when it is the tenant's turn.
func (c *Client) Results(ctx context.Context, tenant string, header http.Header, body []byte) (Response, error) {
	if err := c.Queries.Acquire(ctx, tenant); err != nil {
		return Response{}, err
	}
	defer c.Queries.Release(tenant)
	return c.Do(ctx, http.MethodPost, "/v1/metric-results", header, body)
}

var tracer = otel.Tracer("metricache/upstream")

// Do makes a request that changes nothing. Any error but the end of ctx wraps fragment.ErrUnreachable.
func (c *Client) Do(parent context.Context, method, path string, header http.Header, body []byte) (Response, error) {
	ctx, span := tracer.Start(parent, "upstream "+path)
	defer span.End()
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout,
		&metric.LimitError{Limit: fmt.Sprintf("the analytics service ran past the limit of %s (--query-timeout)", c.Timeout)})
	defer cancel()
	response, err := c.do(ctx, method, path, header, body)
	switch {
	case err == nil:
		return response, nil
	case parent.Err() != nil:
		return response, context.Cause(parent)
	}
	return response, errors.Join(fragment.ErrUnreachable, err, context.Cause(ctx))
}

func (c *Client) do(ctx context.Context, method, path string, header http.Header, body []byte) (Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	for name, values := range header {
		request.Header[name] = values
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	request.Header["Idempotency-Key"] = nil // unsent; lets the transport retry on a connection that was closed while idle
	otel.GetTextMapPropagator().Inject(ctx, propagation.HeaderCarrier(request.Header))
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, int64(c.MaxBytes)+1))
	if len(content) > c.MaxBytes {
		err = &metric.LimitError{Limit: fmt.Sprintf("the analytics service's reply is larger than the limit of %d bytes (--max-upstream-bytes)", c.MaxBytes)}
	}
	return Response{response.StatusCode, response.Header, content}, err
}

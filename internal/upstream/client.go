// Package upstream computes fragments with narrowed requests to the analytics
// service, and follows its metric definitions.
package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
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

// The analytics service's routes.
const (
	ResultsPath = "/v1/metric-results"
	ListingPath = "/v1/metric-definitions"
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

// ClientOptions configures a Client.
type ClientOptions struct {
	URL       *url.URL
	Transport http.RoundTripper
	Queries   *flow.Fair
	// Timeout is that of one query. A request may run several, so it gets twice as long.
	Timeout  time.Duration
	MaxBytes int
}

// Client makes bounded requests to the analytics service.
type Client struct {
	options ClientOptions
	cors    *corsHeaders
}

// NewClient returns a Client without waiting for the service.
func NewClient(o ClientOptions) *Client { return &Client{options: o, cors: newCORSHeaders()} }

// Response is a complete reply.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// Results posts a metric-results request with the caller's headers, when it is the tenant's turn.
func (c *Client) Results(ctx context.Context, caller fragment.Caller, body []byte) (Response, error) {
	return c.results(ctx, caller, body, payer{})
}

func (c *Client) results(ctx context.Context, caller fragment.Caller, body []byte, pays payer) (Response, error) {
	if err := c.options.Queries.Acquire(ctx, caller.Tenant); err != nil {
		return Response{}, err
	}
	defer c.options.Queries.Release(caller.Tenant)
	return c.do(ctx, http.MethodPost, ResultsPath, caller.Header, body, pays)
}

// Ping returns nil if the service answers its health route without a server error.
func (c *Client) Ping(ctx context.Context) error {
	response, err := c.Do(ctx, http.MethodGet, "/health", nil, nil)
	if err == nil && response.Status >= http.StatusInternalServerError {
		return fmt.Errorf("GET /health answered %d", response.Status)
	}
	return err
}

var tracer = otel.Tracer("metricache/upstream")

// Do makes a request that changes nothing. Any error but the end of ctx wraps fragment.ErrUnreachable.
func (c *Client) Do(ctx context.Context, method, path string, header http.Header, body []byte) (Response, error) {
	return c.do(ctx, method, path, header, body, payer{})
}

func (c *Client) do(ctx context.Context, method, path string, header http.Header, body []byte, pays payer) (Response, error) {
	traced, span := tracer.Start(ctx, "upstream "+path)
	defer span.End()
	limit := fmt.Sprintf("the analytics service ran past the limit of twice %s (--query-timeout)", c.options.Timeout)
	limited, cancel := context.WithTimeoutCause(traced, 2*c.options.Timeout, &metric.LimitError{Limit: limit})
	defer cancel()
	response, err := c.roundTrip(limited, method, path, header, body, pays)
	switch {
	case err == nil:
		c.cors.observe(header.Get("Origin"), path, response)
		return response, nil
	case ctx.Err() != nil:
		return response, context.Cause(ctx)
	default:
		return response, errors.Join(fragment.ErrUnreachable, err, context.Cause(limited))
	}
}

func (c *Client) roundTrip(ctx context.Context, method, path string, header http.Header, body []byte, pays payer) (Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.options.URL.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	maps.Copy(request.Header, header)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	request.Header["Idempotency-Key"] = nil // unsent; lets the transport retry on a connection that was closed while idle
	otel.GetTextMapPropagator().Inject(ctx, propagation.HeaderCarrier(request.Header))
	response, err := c.options.Transport.RoundTrip(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	content, err := pays.read(ctx, response, c.options.MaxBytes)
	return Response{response.StatusCode, response.Header, content}, err
}

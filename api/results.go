package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"mime"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

// exchange is one metric-results request on its way through.
type exchange struct {
	w      http.ResponseWriter
	r      *http.Request
	began  time.Time
	caller auth.Caller
	header http.Header // the caller's credentials
	body   []byte
	held   permits
}

// forward is the reason that a request goes to the upstream whole.
type forward string

func (f forward) Error() string { return string(f) }

func (s *server) results(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	x := exchange{w: w, r: r, began: time.Now()}
	defer s.admission.release(&x.held)
	status, err := s.serve(ctx, &x)
	if errors.Is(err, fragment.ErrForward) {
		s.Log.Warn("forwarding a request whole", "error", err, "correlation_id", r.Header.Get(correlationHeader))
		err = forward("upstream_reply")
	}
	if reason, ok := errors.AsType[forward](err); ok && r.Header[holdHeader] != nil {
		s.refuse(w, r, metric.Invalid(holdHeader, "only the analytics service could answer this request (%s), and it cannot be held", reason))
	} else if ok {
		status = s.Engine.Bypass(string(reason))
		s.forward(&x, status)
	} else if err != nil {
		s.refuse(w, r, err)
	}
	took, result := time.Since(x.began), outcome(status)
	s.durations.WithLabelValues(result).Observe(took.Seconds())
	if s.Log.Enabled(ctx, slog.LevelDebug) {
		s.Log.Debug("request", "outcome", result, "cache", status, "seconds", took.Seconds(), "correlation_id", r.Header.Get(correlationHeader))
	}
}

func outcome(status fragment.Status) string {
	if status == "" {
		return "error"
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(string(status), "fwd="), ";")
	return name
}

// receive finds out who is asking, then admits the request and reads its body.
func (s *server) receive(ctx context.Context, x *exchange) (err error) {
	if x.caller, err = s.Auth.Authenticate(ctx, x.r.Header); err != nil {
		return err
	}
	x.header = credentials(x.r, x.caller)
	return s.readBody(ctx, x)
}

func (s *server) serve(ctx context.Context, x *exchange) (fragment.Status, error) {
	if err := s.receive(ctx, x); err != nil {
		return "", err
	}
	memo, err := s.plan(ctx, x)
	if err != nil {
		return "", err
	}
	request := memo.plan.Request
	if err := s.admission.reserve(ctx, &x.held, memo.weight); err != nil {
		return "", err
	}
	ask := fragment.Ask{Plan: memo.plan, Header: x.header, Refresh: wantsFresh(x.r), Previous: memo.reply}
	if ask.Hold, err = s.holdOf(ctx, x); err != nil {
		return "", err
	}
	if ask.Hold == nil {
		ask.Epochs = s.Engine.Begin(memo.plan)
	}
	if s.Identity != nil && request.EntityType == metric.Person && !x.caller.Service {
		if err := s.Identity.Check(ctx, x.header, request.IDs); err != nil {
			return "", err
		}
	}
	if memo.foreign > 0 && ask.Hold == nil {
		ctx, cancel := s.Engine.Limit(ctx)
		defer cancel()
		header := x.header
		ask.Foreign = sync.OnceValues(func() ([]jsontext.Value, error) { return s.Upstream.Foreign(ctx, request, header) })
		go ask.Foreign() //nolint:errcheck // only starts it; the engine collects the result
	}
	answer, err := s.Engine.Answer(ctx, ask)
	if err != nil {
		return "", err
	}
	s.reply(x, memo, answer)
	if s.Sample != nil && ask.Hold == nil && !memo.extended {
		s.Sample(memo.plan, answer.Reply, x.header, x.body)
	}
	return answer.Status, nil
}

// plan decodes and validates the body, unless it has been seen before. In front
// of an upstream, what we would refuse or do not understand is the upstream's to judge.
func (s *server) plan(ctx context.Context, x *exchange) (*memo, error) {
	catalog := s.Catalog()
	if s.Upstream != nil {
		var err error
		if !isJSON(x.r) || x.r.URL.RawQuery != "" {
			return nil, forward("not_understood")
		}
		if catalog, err = s.Upstream.Catalog(ctx, x.caller.Tenant, x.header); err != nil {
			return nil, forward("definitions_unavailable")
		}
	} else if !isJSON(x.r) {
		return nil, errMediaType
	}
	if known := s.memos.find(x.caller.Tenant, x.body, catalog); known != nil {
		return known, nil
	}
	var request *metric.Request
	draft, err := metric.Decode(x.body)
	if err == nil {
		request, err = draft.Validate(catalog, x.caller.Tenant, s.Policy)
	}
	extended := draft != nil && draft.Extended
	if s.Upstream != nil && (extended && s.UpstreamComputes || !extended && (err != nil || draft.Unknown)) {
		return nil, forward("not_understood")
	}
	if err != nil {
		return nil, err
	}
	m := &memo{body: x.body, catalog: catalog, extended: extended, weight: request.EstimatedBytes()}
	for _, selection := range request.Metrics {
		if selection.Metric == nil {
			m.foreign++
		}
	}
	if m.foreign == len(request.Metrics) {
		return nil, forward("foreign_metrics")
	}
	m.plan = s.Engine.Split(request)
	return m, nil
}

// forward gives the upstream the request as it came, but for a tenant header that the token contradicts.
func (s *server) forward(x *exchange, status fragment.Status) {
	ctx, cancel := s.Engine.Limit(x.r.Context())
	defer cancel()
	deadline, _ := ctx.Deadline() // a caller who stops reading must not keep its permit
	_ = http.NewResponseController(x.w).SetWriteDeadline(deadline.Add(s.ReadTimeout))
	r := x.r.Clone(ctx)
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(x.body)), int64(len(x.body)), nil
	r.Header.Set(auth.TenantHeader, x.caller.Tenant)
	x.w.Header().Set("Cache-Status", cacheStatus(status))
	s.Proxy.ServeHTTP(x.w, r)
}

func isJSON(r *http.Request) bool {
	kind := r.Header.Get("Content-Type")
	if kind != "application/json" {
		kind, _, _ = mime.ParseMediaType(kind)
	}
	return kind == "application/json" || strings.HasPrefix(kind, "application/") && strings.HasSuffix(kind, "+json")
}

func wantsFresh(r *http.Request) bool {
	return strings.Contains(strings.ToLower(strings.Join(r.Header["Cache-Control"], ",")), "no-cache")
}

package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

// narrowed is a request for some of a caller's entities, metrics and views.
type narrowed struct {
	ids     []string
	metrics []narrowedMetric
	private bool
	err     error
}

type narrowedMetric struct {
	index int // in the caller's request
	views []*metric.View
	wants []int // for each view, its index in the call
}

// Compute implements fragment.Origin. It sends at most two requests: one for
// the views that need all of the caller's entities, and one for the rest.
func (u *Upstream) Compute(ctx context.Context, call fragment.Call) (fragment.Computed, error) {
	request := call.Request
	missing := map[string]bool{}
	for _, want := range call.Wants {
		if len(want.IDs) < len(request.IDs) {
			for _, id := range want.IDs {
				missing[id] = true
			}
		}
	}
	all := &narrowed{ids: request.IDs}
	some := &narrowed{ids: slices.DeleteFunc(slices.Clone(request.IDs), func(id string) bool { return !missing[id] })}
	for i, want := range call.Wants {
		n := some
		if len(want.IDs) == len(request.IDs) || len(some.ids) == len(request.IDs) {
			n = all
		}
		index := slices.IndexFunc(request.Metrics, func(s metric.Selection) bool { return s.Metric == want.View.Metric })
		if len(n.metrics) == 0 || n.metrics[len(n.metrics)-1].index != index {
			n.metrics = append(n.metrics, narrowedMetric{index: index})
		}
		m := &n.metrics[len(n.metrics)-1]
		m.views, m.wants = append(m.views, want.View), append(m.wants, i)
	}
	computed := fragment.Computed{Fragments: make([][]fragment.Fragment, len(call.Wants))}
	var both sync.WaitGroup
	if len(some.metrics) > 0 {
		both.Go(func() { some.err = u.compute(ctx, call, some, computed.Fragments) })
	}
	if len(all.metrics) > 0 {
		all.err = u.compute(ctx, call, all, computed.Fragments)
	}
	both.Wait()
	if err := cmp.Or(all.err, some.err); err != nil {
		return computed, err
	}
	keys := make([]string, len(call.Wants))
	for i, want := range call.Wants {
		keys[i] = want.View.Metric.Key
	}
	// A custom metric made meanwhile must not have its rows stored as the built-in's.
	computed.Private = all.private || some.private || call.Epochs != nil && !u.builtIn(ctx, request.Tenant, call.Header, keys...)
	return computed, nil
}

func (u *Upstream) compute(ctx context.Context, call fragment.Call, n *narrowed, into [][]fragment.Fragment) error {
	response, err := u.ask(ctx, call.Request, call.Header, n)
	if err != nil {
		return err
	}
	control := strings.ToLower(strings.Join(response.Header["Cache-Control"], ","))
	n.private = strings.Contains(control, "no-store") || strings.Contains(control, "private") || strings.Contains(control, "no-cache")
	err = split(response.Body, call, n, into)
	if drift, ok := errors.AsType[*driftError](err); ok {
		u.Distrust(ctx, call.Request.Tenant, call.Header, drift.key, drift.Error())
	}
	if err != nil {
		return fmt.Errorf("%w: %w", fragment.ErrForward, err)
	}
	return nil
}

// Foreign returns the results of the metrics that only the upstream can answer, in order.
func (u *Upstream) Foreign(ctx context.Context, request *metric.Request, header http.Header) ([]jsontext.Value, error) {
	n := &narrowed{ids: request.IDs}
	for i, selection := range request.Metrics {
		if selection.Metric == nil {
			n.metrics = append(n.metrics, narrowedMetric{index: i})
		}
	}
	response, err := u.ask(ctx, request, header, n)
	if err != nil {
		return nil, err
	}
	// Members beside the results could not be merged, so they send the request on whole.
	var reply struct {
		Metrics []jsontext.Value `json:"metrics"`
	}
	if json.Unmarshal(response.Body, &reply, json.RejectUnknownMembers(true)) != nil || len(reply.Metrics) != len(n.metrics) {
		return nil, fragment.ErrForward
	}
	for i, result := range reply.Metrics {
		var head struct {
			Key string `json:"metric_key"`
		}
		if json.Unmarshal(result, &head) != nil || head.Key != request.Metrics[n.metrics[i].index].Key {
			return nil, fragment.ErrForward
		}
	}
	return reply.Metrics, nil
}

var viewField = regexp.MustCompile(`metrics\[(\d+)\](?:\.views\[(\d+)\])?`)

// ask sends a narrowed request. A status other than 200 is a *fragment.Verdict,
// whose positions are counted in the caller's request.
func (u *Upstream) ask(ctx context.Context, request *metric.Request, header http.Header, n *narrowed) (Response, error) {
	body := metric.Body{Entity: request.Entity(n.ids), Period: request.Period.Span()}
	for _, m := range n.metrics {
		if m.views == nil {
			body.Metrics = append(body.Metrics, request.Metrics[m.index].Foreign)
		} else {
			body.Metrics = append(body.Metrics, metric.Ask(m.views...))
		}
	}
	response, err := u.Client.Results(ctx, request.Tenant, header, metric.Marshal(body))
	if err != nil || response.Status == http.StatusOK {
		return response, err
	}
	if response.Status < http.StatusBadRequest {
		return response, fmt.Errorf("%w: its status is %d", fragment.ErrForward, response.Status)
	}
	verdict := &fragment.Verdict{Status: response.Status, Header: http.Header{}}
	for _, name := range [...]string{"Content-Type", "Retry-After", "Www-Authenticate", "X-Request-Id", "X-Correlation-Id"} {
		verdict.Header[name] = response.Header[name]
	}
	verdict.Body = viewField.ReplaceAllFunc(response.Body, func(field []byte) []byte {
		match := viewField.FindSubmatch(field)
		i, err := strconv.Atoi(string(match[1]))
		if err != nil || i >= len(n.metrics) {
			return field
		}
		m := n.metrics[i]
		j, err := strconv.Atoi(string(match[2]))
		if err != nil {
			return fmt.Appendf(nil, "metrics[%d]", m.index)
		}
		if j < len(m.views) {
			j = slices.Index(request.Metrics[m.index].Views, m.views[j])
		}
		return fmt.Appendf(nil, "metrics[%d].views[%d]", m.index, j)
	})
	return response, verdict
}

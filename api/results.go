package api

import (
	"context"
	"errors"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

// results handles POST /v1/metric-results.
func (s *server) results(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	x := &exchange{w: w, r: r, arrived: time.Now()}
	defer s.admission.release(&x.held)

	status, err := s.answer(ctx, x)
	forward, notOurs := errors.AsType[*fragment.ForwardError](err)
	mayForward := err != nil && s.hasUpstream() && !x.namesHold()
	switch {
	case notOurs:
		status = s.forward(x, forward, err)
	case mayForward && errors.Is(err, auth.ErrIssuerDown):
		status = s.forwardUnauthenticated(x, err)
	case mayForward && errors.Is(err, errBodyTooLarge):
		status = s.forward(x, errTooLargeForUs, err)
	case err != nil:
		status = s.refuseExchange(x, err)
	}
	s.record(x, status)
}

func (s *server) refuseExchange(x *exchange, err error) fragment.Status {
	x.err = err
	x.result = resultOf(err, s.refuse(x.w, x.r, err))
	return refused
}

// answer takes a request from its headers to its reply. If it fails, it has written nothing.
func (s *server) answer(ctx context.Context, x *exchange) (fragment.Status, error) {
	if err := s.receive(ctx, x); err != nil {
		return "", err
	}
	plan, err := s.plan(ctx, x)
	x.planTime = time.Since(x.arrived) - x.receiveTime
	if err != nil {
		return "", err
	}
	x.plan = plan
	x.answer, err = s.compute(ctx, x, plan)
	lackedMemory := errors.Is(err, flow.ErrCrowded) || errors.Is(err, flow.ErrTooLarge)
	if lackedMemory && s.mayForward(x, plan) { // passing a reply through takes none
		return "", errTooLargeForUs
	}
	if errors.Is(err, flow.ErrCrowded) {
		x.answer, err = s.computeWithRoom(ctx, x, plan)
	}
	if err != nil {
		return "", x.blameHold(err)
	}
	s.reply(x, x.answer)
	s.observe(x, plan, x.answer.Status)
	return x.answer.Status, nil
}

func (s *server) compute(ctx context.Context, x *exchange, plan *fragment.Plan) (fragment.Answer, error) {
	pin, err := s.pin(ctx, x, plan)
	if err != nil {
		return fragment.Answer{}, err
	}
	answer, err := s.engine.Answer(ctx, fragment.Ask{
		Plan: plan, Caller: x.caller, Pin: pin, Refresh: wantsFresh(x.r), Arrived: x.arrived, Memory: x.held.account,
		Authorize: func(ctx context.Context) error { return s.authorize(ctx, x, plan.Request()) },
		Admit:     func(ctx context.Context) error { return s.admission.admitMiss(ctx, &x.held) },
	})
	if err == nil && x.csv {
		answer.Reply, err = asCSV(plan, answer.Reply, x.held.account)
	}
	return answer, err
}

// computeWithRoom tries again after others had the memory. It holds next to none while it waits, so no two wait for each other.
func (s *server) computeWithRoom(ctx context.Context, x *exchange, plan *fragment.Plan) (fragment.Answer, error) {
	waiting, cancel := limitWait(ctx, "memory")
	defer cancel()
	account := x.held.account
	for {
		s.admission.releaseMiss(&x.held)
		account.Keep(requestBytes(len(x.body)))
		room := account.Outgrown()
		if err := s.admission.charge(waiting, &x.held, flow.Loading, room); err != nil {
			return fragment.Answer{}, err
		}
		account.Refund(room)
		answer, err := s.compute(ctx, x, plan)
		if !errors.Is(err, flow.ErrCrowded) || waiting.Err() != nil {
			return answer, err
		}
	}
}

func (s *server) mayForward(x *exchange, plan *fragment.Plan) bool {
	return s.hasUpstream() && !x.namesHold() && !slices.ContainsFunc(plan.Request().Views(), (*metric.View).NeedsOwnSQL)
}

func (s *server) plan(ctx context.Context, x *exchange) (*fragment.Plan, error) {
	unusual := !isJSON(x.r) || x.r.URL.RawQuery != ""
	switch {
	case s.hasUpstream() && unusual:
		return nil, &fragment.ForwardError{Reason: fragment.NotUnderstood}
	case !isJSON(x.r):
		return nil, errMediaType
	case !x.namesHold():
		plan, err := s.engine.Plan(ctx, x.caller, x.body, fragment.AnyOrigin)
		if err != nil {
			return nil, err
		}
		return s.engine.AwaitRoutes(ctx, x.caller, plan, x.arrived), nil
	case s.options.Holds == (NoHolds{}):
		return nil, errHoldsOff
	default:
		return s.engine.Plan(ctx, x.caller, x.body, fragment.OwnSQL)
	}
}

func (s *server) authorize(ctx context.Context, x *exchange, request *metric.Request) error {
	if request.EntityType != metric.Person || x.user.Service {
		return nil
	}
	began := time.Now()
	err := s.options.Visibility.Check(ctx, auth.Question{Header: x.caller.Header, IDs: request.IDs, Arrived: x.arrived})
	x.identityTime += time.Since(began)
	if err != nil {
		return identityError{err}
	}
	return nil
}

// observe notes what an answered request says of the upstream.
func (s *server) observe(x *exchange, plan *fragment.Plan, status fragment.Status) {
	if !s.hasUpstream() || x.namesHold() {
		return
	}
	s.options.Upstream.Offer(plan, x.caller, status)
	if status == fragment.Hit {
		return
	}
	counted := map[string]bool{}
	for _, route := range plan.Routes() {
		if name := route.View.Relay.Name; route.View.Kind == metric.UnknownView && !counted[name] {
			counted[name] = true
			s.counts.unknownName(name)
		}
	}
}

func isJSON(r *http.Request) bool {
	kind := r.Header.Get("Content-Type")
	if kind == "application/json" {
		return true
	}
	kind, _, _ = mime.ParseMediaType(kind)
	subtype, isApplication := strings.CutPrefix(kind, "application/")
	return isApplication && (subtype == "json" || strings.HasSuffix(subtype, "+json"))
}

func wantsFresh(r *http.Request) bool {
	return strings.Contains(strings.ToLower(strings.Join(r.Header["Cache-Control"], ",")), "no-cache")
}

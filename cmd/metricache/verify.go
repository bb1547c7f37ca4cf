package main

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"

	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/route"
	"github.com/metricache/metricache/internal/server"
)

type verifyCommand struct {
	config.Config `embed:""`

	Tenant   tenantID `required:"" group:"Verify" placeholder:"UUID" help:"The tenant whose results are compared."`
	Token    string   `group:"Verify" help:"A bearer token of that tenant for the upstream, in place of the service credential's."`
	Requests string   `group:"Verify" placeholder:"FILE" help:"Requests to compare, one JSON document after another. By default they are made from the catalog."`
	People   int      `group:"Verify" default:"10" help:"How many people a request that is made from the catalog asks for."`
}

func (c *verifyCommand) Run() error {
	if len(c.Catalog) == 0 {
		return errors.New("--catalog is required")
	}
	c.Cache = false // the warehouse computes all, and nothing is stored
	stack := server.New(&c.Config)
	defer stack.Close()
	if stack.Upstream == nil {
		return errors.New("--upstream-url is required")
	}
	if err := stack.Open(); err != nil {
		return err
	}
	ctx := context.Background()
	requests, err := c.requests(ctx, stack)
	if err != nil {
		return err
	}
	agreeing := 0
	for i, body := range requests {
		differences, err := c.compare(ctx, stack, body)
		if err == nil && len(differences) > 0 { // a second try tells a difference from a rebuild between the two answers
			differences, err = c.compare(ctx, stack, body)
		}
		if err != nil {
			return fmt.Errorf("request %d: %w", i+1, err)
		}
		for _, d := range differences {
			fmt.Printf("request %d: %s: %s: the warehouse has %s, the upstream %s\n", i+1, d.Metric, d.Path, d.Ours, d.Theirs)
		}
		if len(differences) == 0 {
			agreeing++
		}
	}
	fmt.Printf("%d of %d requests agree\n", agreeing, len(requests))
	if agreeing < len(requests) {
		return errors.New("the results differ; check --tenant-scope, --peers and the catalog's version")
	}
	return nil
}

func (c *verifyCommand) compare(ctx context.Context, stack *server.Stack, body []byte) ([]route.Difference, error) {
	caller, err := stack.Caller(ctx, string(c.Tenant), c.Token)
	if err != nil {
		return nil, err
	}
	theirs, err := stack.Upstream.Results(ctx, caller, body)
	if err != nil {
		return nil, err
	}
	if theirs.Status == http.StatusUnauthorized || theirs.Status == http.StatusForbidden {
		return nil, fmt.Errorf("the upstream answered %d; it needs a current service token of this tenant", theirs.Status)
	}
	ours, err := computeOurs(ctx, stack.Engine, caller, body)
	if err == nil && theirs.Status == http.StatusOK {
		return route.Compare(ours, theirs.Body)
	}
	_, invalid := errors.AsType[*metric.Violation](err)
	weRefuse := invalid || errors.Is(err, metric.ErrShape)
	theyRefuse := theirs.Status == http.StatusBadRequest || theirs.Status == http.StatusUnprocessableEntity
	if weRefuse && theyRefuse {
		return nil, nil
	}
	difference := metric.Difference{Path: "status", Ours: "a result", Theirs: fmt.Sprint("status ", theirs.Status)}
	if err != nil {
		difference.Ours = fmt.Sprintf("an error (%v)", err)
	}
	return []route.Difference{{Metric: subjectOf(body), Difference: difference}}, nil
}

func computeOurs(ctx context.Context, engine *fragment.Engine, caller fragment.Caller, body []byte) ([]byte, error) {
	plan, err := engine.Plan(ctx, caller, body, fragment.OwnSQL)
	if err != nil {
		return nil, err
	}
	answer, err := engine.Answer(ctx, fragment.Ask{Plan: plan, Caller: caller, Pin: engine.Present(plan), Authorize: fragment.Internal})
	if err != nil {
		return nil, err
	}
	return answer.Reply.Body, nil
}

// subjectOf names a request's metric if it has only one.
func subjectOf(body []byte) string {
	var asked struct {
		Metrics []metric.Definition `json:"metrics"`
	}
	if json.Unmarshal(body, &asked) == nil && len(asked.Metrics) == 1 {
		return asked.Metrics[0].Key
	}
	return "the whole request"
}

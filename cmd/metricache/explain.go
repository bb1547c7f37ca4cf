package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/query"
	"github.com/metricache/metricache/internal/server"
)

type explainCommand struct {
	config.Config `embed:""`

	Request string `arg:"" help:"A file with the request's JSON."`
	Tenant  string `group:"Explain" placeholder:"UUID" help:"The tenant who asks, unless no table has any."`
	Token   string `group:"Explain" help:"A bearer token of that tenant, to fetch the upstream's definitions with."`
}

func (c *explainCommand) Run() error {
	body, err := os.ReadFile(c.Request)
	if err != nil {
		return err
	}
	stack := server.New(&c.Config)
	defer stack.Close()
	if err := stack.OpenOffline(); err != nil {
		return err
	}
	tenant, isTenant := stack.ParseTenant(c.Tenant)
	if !isTenant {
		return fmt.Errorf("--tenant: %q is not a UUID", c.Tenant)
	}
	ctx := context.Background()
	caller, err := stack.Caller(ctx, tenant, c.Token)
	if err != nil {
		return err
	}
	plan, err := stack.Engine.Plan(ctx, caller, body, fragment.AnyOrigin)
	if _, forwarded := errors.AsType[*fragment.ForwardError](err); forwarded && len(c.Catalog) == 0 && c.Token == "" && !c.HasCredential() {
		return fmt.Errorf("%w; without a catalog, --token or a service credential is needed to fetch the upstream's definitions", err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.Request, err)
	}
	explanation, err := stack.Engine.Explain(ctx, plan)
	if err != nil {
		return fmt.Errorf("read epochs: %w", err)
	}
	if explanation.Bypass != fragment.NoBypass {
		fmt.Println("Nothing is cached: caching is off, or the request has more fragments than --redis-max-keys.")
	}
	for _, view := range explanation.Views {
		fmt.Printf("%s, %s view\n", view.Route.View.Metric.Key, view.Route.View.Kind)
		printEpochs(view.Route, explanation.Epochs)
		printSQL(stack, view.Route, plan.Request().IDs)
		printEntries(view.Entries, c.RedisPrefix)
		fmt.Println()
	}
	return nil
}

func printEpochs(route *fragment.Route, epochs epoch.Snapshot) {
	if route.Uncacheable != "" {
		fmt.Println("  It is not cached, because " + route.Uncacheable)
	}
	for _, read := range route.Reads {
		if content, hasEpoch := epochs.Content(read); hasEpoch {
			fmt.Printf("  Epoch of %s: %x\n", read.Relation, content.Digest)
		} else if e := epochs[read.Relation]; e != nil {
			fmt.Printf("  Epoch of %s: none, because %s\n", read.Relation, e.Uncacheable)
		}
	}
}

func printSQL(stack *server.Stack, route *fragment.Route, ids []string) {
	if route.View.NeedsUpstream() {
		fmt.Println("  The upstream computes it. Its SQL is in ClickHouse's query log, under the metric's key in log_comment.")
		return
	}
	for _, statement := range stack.Warehouse.Compiler().Compile(query.Want{View: route.View, IDs: ids}.Basis()) {
		fmt.Printf("  SQL:\n    %s\n", strings.ReplaceAll(statement.SQL, "\n", "\n    "))
		for _, param := range statement.Params {
			fmt.Printf("    -- %s = %q\n", param.Name, param.Values)
		}
	}
}

func printEntries(entries []fragment.Entry, prefix string) {
	for _, entry := range entries {
		switch {
		case entry.Key == "":
			fmt.Printf("  Fragment, %s: uncacheable\n    Why: %s\n", entry.Of, entry.Absent)
		case entry.Absent == "":
			fmt.Printf("  Fragment, %s: cached under key %s%s\n", entry.Of, prefix, entry.Key)
		default:
			fmt.Printf("  Fragment, %s: not in Redis under key %s%s\n    Why: %s\n", entry.Of, prefix, entry.Key, entry.Absent)
		}
	}
}

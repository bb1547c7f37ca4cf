package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
)

type explainCommand struct {
	config.Config `embed:""`

	Request string   `arg:"" help:"A file with the request's JSON."`
	Tenant  tenantID `required:"" group:"Explain" placeholder:"UUID" help:"The tenant who asks."`
}

func (c *explainCommand) Run() error {
	body, err := os.ReadFile(c.Request)
	if err != nil {
		return err
	}
	s := newStack(&c.Config)
	defer s.close()
	if err := s.open(); err != nil {
		return err
	}
	plan, err := s.parse(string(c.Tenant), body)
	if err != nil {
		return fmt.Errorf("%s: %w", c.Request, err)
	}
	explanations, epochs, err := s.engine.Explain(context.Background(), plan)
	if err != nil {
		return fmt.Errorf("read epochs: %w", err)
	}
	if epochs == nil {
		fmt.Println("Nothing is cached: caching is off, or the request has more fragments than --redis-max-keys.")
	}
	for _, explanation := range explanations {
		s.printExplanation(explanation, epochs)
	}
	return nil
}

func (s *stack) printExplanation(explanation fragment.Explanation, epochs epoch.Snapshot) {
	view, compiler := explanation.View, s.engine.Compiler
	fmt.Printf("%s, %s view\n", view.Metric.Key, view.Kind)
	for _, read := range compiler.Reads(view) {
		relation := epoch.Relation(read.Relation)
		switch e := epochs[relation]; {
		case relation.Name == "":
			fmt.Println("  Epoch: none, because observation_sql is never cached")
		case e == nil:
		case e.Uncacheable != "":
			fmt.Printf("  Epoch of %s: none, because %s\n", relation, e.Uncacheable)
		default:
			digest, _ := e.Digest(read.First, read.Last)
			fmt.Printf("  Epoch of %s: %x\n", relation, digest)
		}
	}
	for _, statement := range compiler.Probe(view) {
		fmt.Printf("  SQL:\n    %s\n", strings.ReplaceAll(statement.SQL, "\n", "\n    "))
		for _, param := range statement.Params {
			fmt.Printf("    -- %s = %q\n", param.Name, param.Values)
		}
	}
	for _, entry := range explanation.Entries {
		switch {
		case entry.Key == "":
			fmt.Printf("  Fragment, %s: uncacheable\n", entry.Of)
		case entry.Cached:
			fmt.Printf("  Fragment, %s: cached under key %s%s\n", entry.Of, s.RedisPrefix, entry.Key)
		default:
			fmt.Printf("  Fragment, %s: not in Redis under key %s%s\n", entry.Of, s.RedisPrefix, entry.Key)
		}
	}
	fmt.Println()
}

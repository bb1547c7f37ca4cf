package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/internal/doctor"
)

type doctorCommand struct {
	config.Config `embed:""`
}

func (c *doctorCommand) Run() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	report := &doctor.Report{Out: os.Stdout}
	passes := func(subject string, err error, fix string) bool {
		if err != nil {
			report.Fail(subject, err.Error(), fix)
		}
		return err == nil
	}
	const fixFlags = "set the flag that is named; docs/configuration.md lists them all"
	if passes("configuration", c.CheckServing(), fixFlags) {
		report.OK("configuration", c.Mode())
	}
	c.LogLevel, c.RedisTimeout = "error", max(c.RedisTimeout, time.Second)
	s := newStack(&c.Config)
	defer s.close()
	if s.service != nil {
		report.Upstream(ctx, s.service)
		if c.Caching() && c.UpstreamComputes() && c.UpstreamRevision == "" {
			report.Warn("upstream", "an upgrade of it would leave old results in the cache for up to --ttl", "set --upstream-revision to its image digest and config checksum")
		}
	}
	if !c.PassThrough() {
		if passes("Redis", s.openCache(), fixFlags) && s.cache != nil {
			report.Redis(ctx, s.cache)
		}
		if len(c.Catalog) > 0 && passes("catalog", s.loadCatalog(), "mend that line; docs/catalog.md has the format") {
			report.OK("catalog", fmt.Sprint(len(s.catalog.Load().Metrics), " metrics"))
			if c.ClickhouseURL != "" && passes("ClickHouse", s.openClickHouse(), fixFlags) {
				s.openEngine()
				report.ClickHouse(ctx, s.warehouse, s.engine.Epochs, s.catalog.Load(), s.policy())
				if c.HoldDatabase != "" {
					report.Holds(ctx, s.keeper())
				}
			}
		}
		if client, err := auth.NewClient(c.JWTCAFile); passes("--jwt-ca-file", err, "name a file with the CA's certificate in PEM") {
			jwt, identity := s.openAuth(client)
			if jwt != nil && c.JWTIssuer != "" {
				report.Issuer(ctx, jwt, client)
			}
			if identity != nil {
				report.Identity(ctx, identity)
			}
		}
	}
	if report.Failures > 0 {
		return fmt.Errorf("%d of the checks failed", report.Failures)
	}
	return nil
}

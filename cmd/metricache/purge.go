package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/server"
)

type purgeCommand struct {
	config.Config `embed:""`

	Tenant string `group:"Purge" env:"-" placeholder:"UUID" help:"Drop only this tenant's entries."`
}

func (c *purgeCommand) Run() error {
	if c.RedisURL == "" {
		return errors.New("--redis-url is required")
	}
	if err := c.CheckPrefix(); err != nil {
		return err
	}
	// It works with the kill switch on, too, and no request waits for it.
	c.Cache = true
	c.TTL = max(c.TTL, time.Hour)
	c.RedisTimeout = 10 * time.Second
	stack := server.New(&c.Config)
	defer stack.Close()
	var start string
	if c.Tenant != "" {
		_ = stack.OpenCatalog() // without one, a tenant is a UUID
		tenant, isTenant := stack.ParseTenant(c.Tenant)
		if !isTenant {
			return fmt.Errorf("--tenant: %q is not a UUID", c.Tenant)
		}
		start = fragment.TenantKeys(tenant)
	}
	if err := stack.OpenCache(); err != nil {
		return err
	}
	deleted, err := stack.Cache.Purge(context.Background(), start)
	if err != nil {
		return err
	}
	time.Sleep(cache.SignalPoll * 3 / 2)
	fmt.Printf("Deleted %d keys from Redis. Every replica that can reach it has dropped its copies.\n", deleted)
	return nil
}

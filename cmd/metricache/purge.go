package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/fragment"
)

type purgeCommand struct {
	config.Config `embed:""`

	Tenant tenantID `group:"Purge" env:"-" placeholder:"UUID" help:"Drop only this tenant's entries."`
}

func (c *purgeCommand) Run() error {
	var start string
	if c.Tenant != "" {
		start = fragment.TenantKeys(string(c.Tenant))
	}
	if c.RedisURL == "" {
		return errors.New("--redis-url is required")
	}
	if err := c.CheckPrefix(); err != nil {
		return err
	}
	// It works with the kill switch on, too, and no request waits for it.
	c.Cache, c.TTL, c.RedisTimeout = true, max(c.TTL, time.Hour), 10*time.Second
	s := newStack(&c.Config)
	defer s.close()
	if err := s.openCache(); err != nil {
		return err
	}
	deleted, err := s.cache.Purge(context.Background(), start)
	if err != nil {
		return err
	}
	time.Sleep(cache.SignalPoll * 3 / 2)
	fmt.Printf("Deleted %d keys from Redis. Every replica that can reach it has dropped its copies.\n", deleted)
	return nil
}

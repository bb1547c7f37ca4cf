package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/internal/doctor"
)

type doctorCommand struct {
	config.Config `embed:""`
}

func (c *doctorCommand) Run() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	if failures := doctor.Run(ctx, c.Config, os.Stdout); failures > 0 {
		return fmt.Errorf("%d of the checks failed", failures)
	}
	return nil
}

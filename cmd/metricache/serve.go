package main

import (
	"github.com/alecthomas/kong"

	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/internal/doctor"
	"github.com/metricache/metricache/internal/server"
)

type serveCommand struct {
	config.Config `embed:""`
}

func (c *serveCommand) Run(parsed *kong.Context) error {
	if err := c.CheckUpstream(); err != nil {
		return err
	}
	stack := server.New(&c.Config)
	defer stack.Close()
	if stray := config.StrayVariables(parsed.Model); stray != nil {
		stack.Log().Warn("these variables name no flag and have no effect", "variables", stray)
	}
	return stack.Serve(version(), doctor.NewExaminer(&c.Config, stack))
}

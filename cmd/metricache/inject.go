package main

import (
	"io"
	"os"

	"github.com/metricache/metricache/internal/inject"
)

type injectCommand struct {
	Image      string   `required:"" help:"metricache's image."`
	Env        []string `sep:"none" placeholder:"NAME=VALUE" help:"A variable for the sidecar, such as METRICACHE_MEMORY=256MiB. Repeatable."`
	PodMonitor bool     `help:"Add a PodMonitor too. The cluster must have the Prometheus operator."`
}

func (c *injectCommand) Run() error {
	manifests, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	changed, err := inject.Into(manifests, inject.Options{Image: c.Image, Env: c.Env, PodMonitor: c.PodMonitor})
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(changed)
	return err
}

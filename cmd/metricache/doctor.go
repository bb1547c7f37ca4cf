package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/internal/doctor"
)

type doctorCommand struct {
	config.Config `embed:""`

	Tenant []string `group:"Doctor" placeholder:"UUID" help:"A tenant that should have rows and get a service token. Repeatable."`
}

func (c *doctorCommand) Run() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	if failures := doctor.Run(ctx, c.Config, c.Tenant, os.Stdout); failures > 0 {
		return fmt.Errorf("%d of the checks failed", failures)
	}
	return nil
}

// withServersFlags gives a command the flags of the server, if that is the container's first process.
// commandLine is that process's, as Linux has it.
func withServersFlags(arguments []string, commandLine []byte) []string {
	server := strings.Split(strings.TrimSuffix(string(commandLine), "\x00"), "\x00")
	isServer := len(server) > 1 && filepath.Base(server[0]) == filepath.Base(arguments[0]) && server[1] == "serve"
	if !isServer || len(arguments) < 2 || !slices.Contains([]string{"doctor", "explain", "purge"}, arguments[1]) {
		return arguments
	}
	// Whoever gives settings of their own means those alone.
	ownSetting := func(argument string) bool {
		return strings.HasPrefix(argument, "-") && !strings.HasPrefix(argument, "--tenant") && !strings.HasPrefix(argument, "--token")
	}
	if slices.ContainsFunc(arguments[2:], ownSetting) {
		return arguments
	}
	return slices.Concat(arguments[:2], server[2:], arguments[2:])
}

// Command metricache is a read-through cache for POST /v1/metric-results.
package main

import (
	"github.com/alecthomas/kong"

	"github.com/metricache/metricache/config"
)

type commands struct {
	Serve  serveCommand  `cmd:"" help:"Answer requests."`
	Verify verifyCommand `cmd:"" help:"Compare the upstream's results with those of our own SQL."`
	Purge  purgeCommand  `cmd:"" help:"Drop our keys from Redis and from every replica's memory."`
}

func main() {
	ctx := kong.Parse(&commands{}, append(config.Options(),
		kong.Name("metricache"), kong.Description("A read-through cache for POST /v1/metric-results."))...)
	ctx.FatalIfErrorf(ctx.Run())
}

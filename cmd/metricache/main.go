// Command metricache is a read-through cache for POST /v1/metric-results.
package main

import (
	"errors"
	"os"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/internal/metric"
)

type commands struct {
	Serve   serveCommand   `cmd:"" help:"Answer requests."`
	Init    initCommand    `cmd:"" help:"Write a first catalog from a table's columns, and print a request to try."`
	Doctor  doctorCommand  `cmd:"" help:"Check the settings and all that they name, and print the fix for each finding."`
	Explain explainCommand `cmd:"" help:"Show a request's fragments, with their SQL, keys and epochs, and whether Redis has them."`
	Verify  verifyCommand  `cmd:"" help:"Compare the upstream's results with those of our own SQL."`
	Purge   purgeCommand   `cmd:"" help:"Drop our keys from Redis and from every replica's memory."`
	Inject  injectCommand  `cmd:"" help:"Add the sidecar to Insight's manifests on standard input. It is a Helm post-renderer."`
	Keygen  keygenCommand  `cmd:"" help:"Write a service key, and print the Helm values that register it with Insight."`
	Ready   readyCommand   `cmd:"" help:"Exit with 0 if the server on this machine is ready."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

// tenantID is a flag's value, in canonical spelling.
type tenantID string

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *tenantID) UnmarshalText(text []byte) error {
	id, ok := metric.ParseID(string(text))
	if !ok {
		return errors.New("not a UUID")
	}
	*t = tenantID(id)
	return nil
}

// writeNewFile never writes over a file, which may be in use or hold someone's edits.
func writeNewFile(name string, content []byte, mode os.FileMode) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

func main() {
	firstProcess, _ := os.ReadFile("/proc/1/cmdline")
	os.Args = withServersFlags(os.Args, firstProcess)
	// Given apart from its flag, a password that starts with a dash would be quoted in a usage error.
	if at := slices.Index(os.Args, "--clickhouse-password"); at > 0 && at+1 < len(os.Args) {
		os.Args = slices.Replace(os.Args, at, at+2, os.Args[at]+"="+os.Args[at+1])
	}
	ctx := kong.Parse(&commands{}, append(config.Options(),
		kong.Name("metricache"), kong.Description("A read-through cache for POST /v1/metric-results."))...)
	ctx.FatalIfErrorf(ctx.Run())
}

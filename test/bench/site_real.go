package main

import (
	"bufio"
	"cmp"
	_ "embed"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/rig"
)

//go:embed insight_driver.py
var insightDriver string

// draftProgram is the release of Insight that has a cache of its own.
const draftProgram = "analytics-2546"

// started is the line that the driver prints.
type started struct {
	URL        string         `json:"url"`
	DraftURL   string         `json:"draft_url"`
	StartedAt  int64          `json:"started_at"`
	ClickHouse string         `json:"clickhouse"`
	AuthFlags  []string       `json:"auth_flags"`
	Credential rig.Credential `json:"credential"`
	Tenant     string         `json:"tenant"`
	Bearer     string         `json:"bearer"`
	People     []string       `json:"people"`
}

// withRealInsight runs measure on Insight's own services.
func (b *bench) withRealInsight(measure func(*site)) {
	const database = "insight"
	// The driver is never killed, or it could not stop its children. It ends when its input closes, as that does
	// even if this process dies.
	driver := exec.CommandContext(b.ctx, "python3", driverArguments()...)
	driver.Cancel = func() error { return driver.Process.Signal(syscall.SIGTERM) }
	driver.Stderr = os.Stderr
	input := must(driver.StdinPipe())
	output := must(driver.StdoutPipe())
	check(driver.Start())
	defer func() {
		_ = input.Close()
		_ = driver.Wait()
	}()

	services := readStarted(bufio.NewReader(output))
	flags := []string{
		"--upstream-url=" + services.URL,
		"--upstream-revision=bench",
		"--clickhouse-url=http://" + services.ClickHouse + "/" + database,
	}
	measure(&site{
		ctx:        b.ctx,
		name:       "Insight's " + filepath.Base(cmp.Or(*analytics, "analytics")),
		url:        services.URL,
		draftURL:   services.DraftURL,
		startedAt:  time.Unix(services.StartedAt, 0),
		flags:      append(flags, services.AuthFlags...),
		credential: services.Credential,
		clickhouse: &embedded.ClickHouse{HTTP: services.ClickHouse},
		database:   database,
		table:      "git_metric_observations",
		resolved:   *resolved,
		twins:      true,
		tenant:     services.Tenant,
		bearer:     services.Bearer,
		people:     services.People,
	})
}

func driverArguments() []string {
	arguments := []string{"-B", "-c", insightDriver,
		"--launcher=" + *launcher, "--programs=" + *programs, "--analytics=" + *analytics, fmt.Sprint("--people=", *people)}
	if *resolved {
		return append(arguments, "--resolved") // the draft cache is older, and cannot read that warehouse
	}
	draft := filepath.Join(*programs, draftProgram)
	if _, err := os.Stat(draft); err != nil {
		fmt.Fprintln(os.Stderr, "bench: repeats will have nothing to beat:", err)
		return arguments
	}
	return append(arguments, "--draft="+draft)
}

// readStarted finds the driver's line among those that the programs under it print.
func readStarted(output *bufio.Reader) started {
	for {
		line, err := output.ReadBytes('\n')
		if err != nil {
			check(errors.New("the driver ended before Insight had started"))
		}
		var services started
		err = json.Unmarshal(line, &services)
		if err == nil && services.URL != "" {
			return services
		}
	}
}

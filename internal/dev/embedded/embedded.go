// Package embedded starts a real ClickHouse on loopback, without Docker or root,
// for the demo, the tests and the benchmark. The server never imports it.
package embedded

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/internal/dev/child"
)

var (
	//go:embed config.xml
	configXML string
	//go:embed users.xml
	usersXML string
)

// ClickHouse is a server, with the users of users.xml if Start made it.
type ClickHouse struct {
	HTTP, Native string // host:port
	*child.Process
	dir string
}

// Setup is how a server differs from the usual one. Each field may be empty.
type Setup struct {
	// Native is the address of its native port, for when a configuration has to name it.
	Native string
	// Config is more elements of config.xml, and Users the whole of users.xml.
	Config, Users string
	// Program starts another ClickHouse, given a folder for its data and its two ports.
	Program []string
}

// Start runs the clickhouse on PATH, or else its makers' embedded engine, which
// it installs on first use and says so on progress.
func Start(ctx context.Context, progress io.Writer) (*ClickHouse, error) {
	return Setup{}.Start(ctx, progress)
}

// Start is the package's Start, with this setup.
func (s Setup) Start(ctx context.Context, progress io.Writer) (_ *ClickHouse, err error) {
	c := &ClickHouse{HTTP: child.FreeAddress(), Native: cmp.Or(s.Native, child.FreeAddress())}
	if c.dir, err = os.MkdirTemp("", "metricache-clickhouse-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	config := strings.NewReplacer("$DIR", c.dir, "$HTTP", child.Port(c.HTTP), "$NATIVE", child.Port(c.Native), "$MORE", s.Config).Replace(configXML)
	if err := errors.Join(os.WriteFile(filepath.Join(c.dir, "config.xml"), []byte(config), 0o600),
		os.WriteFile(filepath.Join(c.dir, "users.xml"), []byte(cmp.Or(s.Users, usersXML)), 0o600)); err != nil {
		return nil, err
	}
	command, err := s.command(ctx, c, progress)
	if err != nil {
		return nil, err
	}
	command.Dir = c.dir
	if c.Process, err = child.Start(command); err != nil {
		return nil, err
	}
	return c, c.Await(ctx, time.Minute, func() bool { _, err := c.Query(ctx, "", "SELECT 1"); return err == nil })
}

func (s Setup) command(ctx context.Context, c *ClickHouse, progress io.Writer) (*exec.Cmd, error) {
	if len(s.Program) > 0 {
		places := []string{filepath.Join(c.dir, "data"), child.Port(c.HTTP), child.Port(c.Native)}
		return exec.Command(s.Program[0], slices.Concat(s.Program[1:], places)...), nil
	}
	if onPath := exec.Command("clickhouse", "server", "--config-file=config.xml"); onPath.Err == nil {
		return onPath, nil
	}
	return engineCommand(ctx, progress)
}

// Close ends a server that Start made and deletes its data.
func (c *ClickHouse) Close() {
	if c.Process != nil {
		c.Kill()
	}
	_ = os.RemoveAll(c.dir)
}

// Query runs one statement and returns its output without the last newline.
// settings are name=value pairs; a parameter's name starts with param_.
func (c *ClickHouse) Query(ctx context.Context, database, sql string, settings ...string) (string, error) {
	query := url.Values{}
	if database != "" {
		query.Set("database", database)
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		query.Set(name, value)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+c.HTTP+"/?"+query.Encode(), strings.NewReader(sql))
	if err != nil {
		return "", err
	}
	request.Close = true // an idle connection could be closed under the next statement
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	output, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%.200s: %s", sql, output)
	}
	return strings.TrimSuffix(string(output), "\n"), err
}

// Script runs statements that each end with a semicolon at the end of a line.
func (c *ClickHouse) Script(ctx context.Context, database, script string, settings ...string) error {
	for statement := range strings.SplitSeq(strings.TrimSpace(script), ";\n") {
		if _, err := c.Query(ctx, database, statement, settings...); err != nil {
			return err
		}
	}
	return nil
}

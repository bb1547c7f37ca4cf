package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/server"
	"github.com/metricache/metricache/internal/starter"
)

type initCommand struct {
	config.Config `embed:""`

	Table  string `arg:"" help:"A table or view, as name or database.name."`
	Entity string `group:"Init" env:"-" placeholder:"COLUMN" help:"Whom a row is about. It is guessed unless set."`
	Time   string `group:"Init" env:"-" placeholder:"COLUMN" help:"A row's date or time. It is guessed unless set."`
	Tenant string `group:"Init" env:"-" placeholder:"COLUMN" help:"Whose callers may see a row. Unless set, it is tenant or tenant_id if there is one."`
}

const nextSteps = `Wrote %[1]s. %[2]s
Serve it, to this machine alone:

  metricache serve --catalog %[1]s %[3]s --auth header --redis-url memory --listen 127.0.0.1:8080

Then ask:

  curl http://127.0.0.1:8080/v1/metric-results -H 'Content-Type: application/json'%[4]s -d %[5]s
`

func (c *initCommand) Run() error {
	if c.ClickhouseURL == "" {
		return errors.New("--clickhouse-url is required, as in http://127.0.0.1:8123")
	}
	stack := server.New(&c.Config)
	defer stack.Close()
	if err := stack.OpenClickHouse(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*c.QueryTimeout)
	defer cancel()
	table, err := starter.Read(ctx, stack.ClickHouse, c.Table)
	if err != nil {
		return err
	}
	draft, err := starter.NewDraft(table, starter.Choices{Entity: c.Entity, Time: c.Time, Tenant: c.Tenant})
	if err != nil {
		return err
	}
	catalog, firstMetric, err := draft.Catalog()
	if err != nil {
		return err
	}
	example, err := draft.Example(ctx, stack.ClickHouse)
	if err != nil {
		return err
	}
	name := "catalog.yaml"
	if len(c.Catalog) > 0 {
		name = c.Catalog[0]
	}
	if err := writeNewFile(name, catalog, 0o644); err != nil {
		return fmt.Errorf("%w; --catalog names another file", err)
	}
	tenantHeader := ""
	if example.Tenant != "" {
		tenantHeader = " -H " + shellWord("X-Tenant-ID: "+example.Tenant)
	}
	flags, hasPassword := c.connectionFlags()
	fmt.Printf(nextSteps, shellWord(name), draft.Summary(), flags, tenantHeader, shellWord(exampleRequest(example, firstMetric)))
	if example.Tenant != "" && !metric.IsTenantName(example.Tenant) {
		fmt.Printf("\nBut no caller can name the tenant %q: that takes ASCII letters, digits and _.@- only. "+
			"Set columns.tenant to an expression that gives such a name.\n", example.Tenant)
	}
	if hasPassword {
		fmt.Println("\nThe password is left out. Give it to serve in METRICACHE_CLICKHOUSE_PASSWORD.")
	}
	return nil
}

// connectionFlags returns those that reach the same ClickHouse, but for a password.
func (c *initCommand) connectionFlags() (flags string, hasPassword bool) {
	address, _ := url.Parse(c.ClickhouseURL) // the client has parsed it
	_, hasPassword = address.User.Password()
	if hasPassword {
		address.User = url.User(address.User.Username())
	}
	if query := address.Query(); query.Has("password") {
		hasPassword = true
		query.Del("password")
		address.RawQuery = query.Encode()
	}
	flags = "--clickhouse-url " + shellWord(address.String())
	if c.ClickhouseUser != "" {
		flags += " --clickhouse-user " + shellWord(c.ClickhouseUser)
	}
	return flags, hasPassword || c.ClickhousePassword != ""
}

// exampleRequest asks for the month of the example's day.
func exampleRequest(example starter.Example, metricKey string) string {
	day, _ := time.Parse(time.DateOnly, example.Day)
	first := day.AddDate(0, 0, 1-day.Day())
	view := &metric.View{
		Kind: metric.PeriodView, Period: metric.Days(first, first.AddDate(0, 1, -1)),
		Metric: &metric.Metric{Key: metricKey, EntityType: metric.Person},
	}
	return string(metric.RequestFor([]string{example.Entity}, view).Body())
}

var bareWord = regexp.MustCompile(`^[\w./:@-]+$`)

// shellWord spells a text so that a shell takes it as it is.
func shellWord(text string) string {
	if bareWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

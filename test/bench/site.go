package main

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/rig"
)

// site is an installation of Insight, real or a stand-in, to put a sidecar in front of.
type site struct {
	ctx      context.Context
	name     string
	url      string
	draftURL string // of the release that has a cache of its own, if it runs
	// startedAt is when the real Insight started.
	startedAt time.Time
	// flags point a sidecar at the site.
	flags      []string
	credential rig.Credential

	clickhouse *embedded.ClickHouse
	database   string
	table      string // the observations that get rebuilt
	resolved   bool   // its queries resolve people, which makes populations cost more
	twins      bool   // it ignores compare_to, so the dashboard asks twice

	tenant string
	bearer string // of a user who may see everyone
	people []string
}

func (s *site) sql(statement string) string {
	return must(s.clickhouse.Query(s.ctx, s.database, statement))
}

// visit returns a load of requests by the site's user.
func (s *site) visit(url string, bodies [][]byte, inFlight int) load {
	check(s.ctx.Err())
	return load{url: url + resultsPath, headers: "Authorization: " + s.bearer + "\r\n", bodies: bodies, inFlight: inFlight}
}

// get returns the body of one of Insight's routes.
func (s *site) get(url, path string) []byte {
	reply := must(rig.Do(s.ctx, http.MethodGet, url+path, nil, "Authorization", s.bearer))
	if reply.Status != http.StatusOK {
		check(fmt.Errorf("%s answered %d: %.300s", path, reply.Status, reply.Body))
	}
	return reply.Body
}

// rebuild swaps in a copy of the table that has one day's rows twice, so that old results are wrong.
func (s *site) rebuild(day string) {
	s.swap("INSERT INTO bench_aside SELECT DISTINCT * FROM " + s.table + " WHERE metric_date = '" + day + "'")
}

// swap replaces the table with a copy, as dbt does. changes are statements on the copy, bench_aside.
func (s *site) swap(changes ...string) {
	s.sql("CREATE TABLE bench_aside CLONE AS " + s.table)
	s.sql("SYSTEM STOP MERGES bench_aside") // a merge would look like a second rebuild
	for _, change := range changes {
		s.sql(change)
	}
	s.sql("EXCHANGE TABLES bench_aside AND " + s.table)
	s.sql("DROP TABLE bench_aside SYNC")
}

// busySQL is how many milliseconds ClickHouse has spent on Insight's queries that run or ended in the last 3 seconds.
const busySQL = `
SELECT toUInt64(
    (SELECT sum(query_duration_ms) FROM system.query_log
     WHERE event_date >= yesterday() AND event_time >= now() - 3 AND log_comment LIKE 'metric-results:%')
    + (SELECT sum(elapsed) * 1000 FROM system.processes WHERE Settings['log_comment'] LIKE 'metric-results:%'))`

// awaitQuiet waits, for at most --recovery, until a sidecar's builds have ended and would not slow Insight alone.
// Insight is never quite idle, since a sidecar goes on checking its hits.
func (s *site) awaitQuiet() {
	const quietMillis = 600
	deadline := time.Now().Add(*recovery)
	for time.Now().Before(deadline) {
		s.pause(time.Second)
		s.sql("SYSTEM FLUSH LOGS")
		if must(strconv.Atoi(s.sql(busySQL))) < quietMillis {
			return
		}
	}
}

func (s *site) pause(length time.Duration) {
	select {
	case <-time.After(length):
	case <-s.ctx.Done():
		check(s.ctx.Err())
	}
}

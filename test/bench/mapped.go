package main

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/metric"
)

const (
	wideSQL = `CREATE OR REPLACE TABLE bench_changes (author_email String, committed_at DateTime('UTC'), sha UInt64, repo LowCardinality(String),
  added UInt32, deleted UInt32, attrs Map(String, String))
ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(committed_at) ORDER BY (%s, committed_at, sha);
INSERT INTO bench_changes SELECT concat('p', toString(sipHash64(number, 1) %% %[2]d), '@example.com'),
  toDateTime('2026-01-01', 'UTC') + intDiv(number * 12600, %[2]d), number, concat('repo', toString(sipHash64(number, 2) %% 50)),
  sipHash64(number, 3) %% 200, sipHash64(number, 4) %% 100, map('language', ['go', 'sql', 'rust', 'yaml'][1 + sipHash64(number, 5) %% 4])
FROM numbers(%[2]d * 2500);
OPTIMIZE TABLE bench_changes FINAL`

	wideCatalog = `sources:
  - source: {key: git, source_ref: bench_changes}
    columns: {entity: author_email, time: committed_at}
    measures: [{key: net_lines, value: toInt64(added) - deleted}]
    dimensions: [{key: language, value: "attrs['language']"}]
metrics:
  - {metric_key: git.net_lines, source_key: git, computation: sum, inputs: [{measure_key: net_lines}]}
`

	handWrittenSQL = `SELECT attrs['language'] AS language, toMonday(committed_at) AS week, sum(toInt64(added) - deleted) FROM bench_changes FINAL
WHERE author_email = '%s' AND committed_at >= '2026-07-01' AND committed_at < '2026-10-01' GROUP BY language, week ORDER BY language, week`
)

// measureMapped has each person visit once, for a quarter's weeks by language: through us, and with the query that one would write.
func (b *bench) measureMapped(sortedBy string) {
	check(b.clickhouse.Script(b.ctx, *database, fmt.Sprintf(wideSQL, sortedBy, *people)))
	defer b.sql("DROP TABLE bench_changes SYNC")
	file := filepath.Join(b.dir, "mapped.yaml")
	check(os.WriteFile(file, []byte(wideCatalog), 0o600))
	s := must(rig.Serve(b.ctx, b.binary, "--auth=header", "--catalog="+file, "--redis-url=redis://"+b.redis,
		"--clickhouse-url=clickhouse://"+b.clickhouse.Native+"/"+*database))
	defer s.Stop()

	var requests, queries [][]byte
	for n := range *people {
		id := fmt.Sprintf("p%d@example.com", n)
		queries = append(queries, fmt.Appendf(nil, handWrittenSQL, id))
		requests = append(requests, rig.Request([]string{id}, metric.Span{From: "2026-07-01", To: "2026-09-30"},
			rig.Metric("git.net_lines", `{"view":"timeseries","bucket":"week","dimensions":["language"]}`)))
	}
	ours := func(first, end int) load {
		return load{url: s.URL + resultsPath, bodies: requests[first:end], inFlight: 64}
	}
	byHand := func(first, end int) load {
		return load{url: "http://" + b.clickhouse.HTTP + "/?database=" + *database, bodies: queries[first:end], inFlight: 64}
	}
	name := "mapped, sorted by " + sortedBy
	fmt.Printf("\nA mapped table of %d rows, sorted by %s\n\n%s\n", *people*2500, sortedBy, tableHead)
	// A count of rows would take in those of system.parts, with which a statement proves its epoch.
	b.target(name+": granules that a miss reads", "× hand-written", b.granules(ours(0, 1))/b.granules(byHand(0, 1)), "at most", 1)

	half := *people / 2
	hand := b.row("The hand-written query", nil, byHand(1, half))
	cold := b.row("First visits, from an empty cache", s, ours(1, half))
	warm := b.row("Further first visits", s, ours(half, *people))
	for i, reply := range cold.replies {
		check(sameWeeks(reply, hand.replies[i]))
	}
	for i, want := range byHand(half, min(half+50, *people)).run().replies {
		check(sameWeeks(warm.replies[i], want))
	}
	asCSV := ours(half, *people)
	asCSV.headers = "Accept: text/csv\r\n"
	b.row("The same again, as CSV", s, asCSV)
	fmt.Printf("\nFrom an empty cache, first visits run at %.1f× the hand-written query.\n", cold.rate()/hand.rate())
	b.target(name+": first visits once warm", "× hand-written", warm.rate()/hand.rate(), "at least", 20)
}

// granules returns how many of a table's ClickHouse reads for a load.
func (b *bench) granules(l load) float64 {
	count := func() float64 {
		return must(strconv.ParseFloat(b.sql("SELECT sum(value) FROM system.events WHERE event = 'SelectedMarks'"), 64))
	}
	before := count()
	l.run()
	return count() - before
}

// sameWeeks compares a reply with the hand-written query's lines.
func sameWeeks(body, lines []byte) error {
	var reply struct {
		Metrics [1]struct {
			Views [1]struct {
				Series []struct {
					Dimensions [1]struct{ Value string }
					Points     []struct {
						Start string `json:"bucket_start"`
						Value *int
					}
				}
			}
		}
	}
	if err := json.Unmarshal(body, &reply, json.MatchCaseInsensitiveNames(true)); err != nil {
		return err
	}
	var got []byte
	for _, series := range reply.Metrics[0].Views[0].Series {
		for _, point := range series.Points {
			if point.Value != nil {
				got = fmt.Appendf(got, "%s\t%s\t%d\n", series.Dimensions[0].Value, point.Start, *point.Value)
			}
		}
	}
	if !bytes.Equal(got, lines) {
		return fmt.Errorf("a reply differs from the hand-written query's: %.300s", body)
	}
	return nil
}

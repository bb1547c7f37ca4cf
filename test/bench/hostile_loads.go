package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
)

func (b *bench) hostileLoads() map[string]hostile {
	s := b.screens
	charted := s.charted[0]
	month := s.days(30, 0)
	usual := func(n int) []byte { return ask(s.one(n), month, s.mixed, 9, rig.Period, rig.Peer) }
	return map[string]hostile{
		"inserts": {title: "Inserts every 100 ms", request: usual, begin: b.keepInserting},
		"periods": {title: "Only one-off periods", request: func(n int) []byte {
			return ask(s.one(n), s.days(7+n%53, n/53), s.mixed, 9, rig.Period, rig.Peer)
		}},
		"repositories": {title: "5,000 skewed repositories", begin: b.addRepositories, request: func(n int) []byte {
			return ask(s.one(n), month, []*metric.Metric{charted}, 1, `{"view":"breakdown","dimensions":["repository"]}`,
				`{"view":"timeseries","bucket":"week","dimensions":["repository"],"group_limit":{"count":10,"include_remainder":true}}`)
		}},
		"parts": {title: "5,000 parts", begin: b.addParts, request: func(n int) []byte {
			return ask(s.one(n), month, s.charted, 4, rig.Period, `{"view":"timeseries","bucket":"week"}`)
		}},
		"slow": {title: "An upstream that takes 1 s", request: usual, delay: time.Second, inFlight: 64},
	}
}

// addRows spells an insert into a table, of rows like one that it has. changes may use number, which counts to rows.
func addRows(table string, rows int, changes string) string {
	return fmt.Sprintf("INSERT INTO %[1]s SELECT seed.* REPLACE (%[3]s) FROM (SELECT * FROM %[1]s LIMIT 1) AS seed, numbers(%[2]d) AS counter",
		table, rows, changes)
}

// keepInserting adds rows that change no reply to the month that is asked for, in every table.
func (b *bench) keepInserting() (end func()) {
	var inserts []string
	for _, table := range b.screens.tables[1:] {
		inserts = append(inserts, fmt.Sprintf("INSERT INTO %s (tenant_id, metric_date) SETTINGS async_insert = 0 VALUES ('%s', '%s')",
			table, b.screens.tenant, b.screens.days(1, 0).To))
	}
	ctx, stop := context.WithCancel(b.ctx)
	var writer errgroup.Group
	for _, insert := range inserts {
		writer.Go(func() error {
			for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
				if _, err := b.clickhouse.Query(b.ctx, *database, insert); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return func() {
		stop()
		check(writer.Wait())
	}
}

// withCopyOfChartedTable lets change work on a copy of that table. end puts the original back.
func (b *bench) withCopyOfChartedTable(change func(table string)) (end func()) {
	table := b.screens.charted[0].Source.Table
	b.sql("CREATE TABLE bench_original CLONE AS " + table)
	change(table)
	return func() {
		b.sql("EXCHANGE TABLES bench_original AND " + table)
		b.sql("DROP TABLE bench_original SYNC")
	}
}

// addRepositories gives each person rows in 200 of 5,000 repositories, most of them in the first few.
func (b *bench) addRepositories() (end func()) {
	m := b.screens.charted[0]
	return b.withCopyOfChartedTable(func(table string) {
		b.sql(fmt.Sprintf(`INSERT INTO %s (tenant_id, source_key, entity_type, entity_id, metric_date, measure_key, value, dimensions)
WITH concat('repository-', toString(toUInt32(pow(5000, cityHash64(entity_id, n) %% 10000 / 10000)))) AS name
SELECT tenant_id, '%s', 'person', entity_id, toDate('%s') - n %% 30, '%s', 1 + n %% 7, [('repository', name, name)]
FROM %s ARRAY JOIN range(200) AS n WHERE tenant_id = '%s'`,
			table, m.Source.Key, b.screens.days(1, 0).To, m.Measures[0], query.CohortTable, b.screens.tenant))
		b.sql("OPTIMIZE TABLE " + table + " FINAL")
	})
}

// addParts adds ten small parts to each of 500 months long ago, so that reading epochs is slow and computing is not.
func (b *bench) addParts() (end func()) {
	return b.withCopyOfChartedTable(func(table string) {
		b.sql("SYSTEM STOP MERGES " + table)
		for range 10 {
			b.sql(addRows(table, 500, "addMonths(toDate('1975-01-01'), number) AS metric_date") + " SETTINGS max_partitions_per_insert_block = 0")
		}
	})
}

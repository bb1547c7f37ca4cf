package main

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

// measureGauges averages a day of 1 Hz samples for 100 entities into hours: in ClickHouse through us, and in Go.
func (b *bench) measureGauges(idType string) {
	const gauges, entities = "bench_gauges", 100
	day := time.Date(2026, 10, 1, 0, 0, 0, 0, time.UTC)
	check(sample.Load(b.ctx, b.clickhouse, gauges, 1, 1, day))
	defer b.sql("DROP DATABASE " + gauges + " SYNC")
	check(b.clickhouse.Script(b.ctx, gauges, fmt.Sprintf(`CREATE OR REPLACE TABLE sandbox_observations (tenant_id %[4]s, source_key LowCardinality(String), entity_type LowCardinality(String),
  entity_id %[4]s, metric_date Date, observed_at Nullable(DateTime64(3)), measure_key LowCardinality(String), value Nullable(Float64))
ENGINE = MergeTree PARTITION BY toYYYYMM(metric_date) ORDER BY (tenant_id, source_key, entity_type, entity_id, measure_key, metric_date);
INSERT INTO sandbox_observations SELECT '%[1]s', 'sandbox', 'person', concat('%s', leftPad(toString(1 + intDiv(number, 86400)), 12, '0')),
  '2026-10-01', toDateTime('2026-10-01', 'UTC') + number %% 86400, 'cpu', sipHash64(number) %% 10000 / 100 FROM numbers(%d * 86400);
OPTIMIZE TABLE sandbox_observations FINAL`, sample.Tenant, sample.Person(0)[:24], entities, idType)))
	file := filepath.Join(b.dir, "gauges.yaml")
	check(os.WriteFile(file, sample.Catalog, 0o600))
	s := must(rig.Serve(b.ctx, b.binary, "--auth=header", "--catalog="+file, "--clickhouse-url=clickhouse://"+b.clickhouse.Native+"/"+gauges))
	defer s.Stop()
	conn := must(clickhouse.Open(&clickhouse.Options{Addr: []string{b.clickhouse.Native}, Auth: clickhouse.Auth{Database: gauges}}))
	defer conn.Close()

	var ratios []float64
	var ours, theirs time.Duration
	for range 5 {
		reply := must(s.Post(b.ctx, rig.Request(sample.People(1, entities), metric.Days(day, day).Span(),
			rig.Metric("sandbox.cpu_mean", `{"view":"timeseries","bucket":"hour"}`)), "X-Tenant-ID", sample.Tenant))
		began := time.Now()
		hours := b.alignInGo(conn)
		ours, theirs = reply.Took, time.Since(began)
		ratios = append(ratios, theirs.Seconds()/ours.Seconds())
		check(sameMeans(reply.Body, hours))
	}
	slices.Sort(ratios)
	fmt.Printf("\nA day of 1 Hz samples for 100 entities with %s ids, averaged into hours: %d ms through metricache with no cache, %d ms fetched and aligned in Go.\n",
		idType, ours.Milliseconds(), theirs.Milliseconds())
	b.target("gauges: hourly means, `"+idType+"` ids", "× as fast as aligning in Go", ratios[2], "at least", 5)
}

type hourly [24]struct{ sum, count float64 }

func (b *bench) alignInGo(conn clickhouse.Conn) map[string]*hourly {
	rows := must(conn.Query(b.ctx, "SELECT entity_id, toUnixTimestamp(assumeNotNull(observed_at)), assumeNotNull(value) FROM sandbox_observations "+
		"WHERE tenant_id = '"+sample.Tenant+"' AND source_key = 'sandbox' AND measure_key = 'cpu' AND metric_date = '2026-10-01'"))
	defer rows.Close()
	hours := map[string]*hourly{}
	var entity string
	var second uint32
	var value float64
	for rows.Next() {
		check(rows.Scan(&entity, &second, &value))
		if hours[entity] == nil {
			hours[entity] = &hourly{}
		}
		hour := &hours[entity][second/3600%24]
		hour.sum, hour.count = hour.sum+value, hour.count+1
	}
	check(rows.Err())
	return hours
}

func sameMeans(body []byte, hours map[string]*hourly) error {
	var reply struct {
		Metrics [1]struct {
			Views [1]struct {
				Series [100]struct {
					ID     string                      `json:"entity_id"`
					Points [24]struct{ Value float64 } `json:"points"`
				} `json:"series"`
			} `json:"views"`
		} `json:"metrics"`
	}
	if err := json.Unmarshal(body, &reply, json.MatchCaseInsensitiveNames(true)); err != nil {
		return err
	}
	for _, series := range reply.Metrics[0].Views[0].Series {
		for i, point := range series.Points {
			if hour := hours[series.ID]; hour == nil || math.Abs(point.Value-hour[i].sum/hour[i].count) > 1e-9 {
				return errors.New("the hourly means differ")
			}
		}
	}
	return nil
}

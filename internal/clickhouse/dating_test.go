package clickhouse

import (
	"testing"

	"github.com/metricache/metricache/epoch"
)

func TestOnlyAColumnThatThePartsSurelyBoundDatesATable(t *testing.T) {
	const columns = "CREATE TABLE d.t (`id` String, `day` Date, `at` DateTime, `fine` DateTime64(3, 'Asia/Tokyo'), " +
		"`maybe` Nullable(DateTime), `far` Date32) ENGINE = "
	for engine, want := range map[string]dating{
		"MergeTree PARTITION BY toYYYYMM(at) ORDER BY id SETTINGS index_granularity = 8192": {Dating: epoch.Dating{Column: "at", Timed: true}},
		"MergeTree PARTITION BY (id, toMonday(day)) PRIMARY KEY id ORDER BY (id, day)":      {Dating: epoch.Dating{Column: "day"}},
		"ReplacingMergeTree(at) PARTITION BY toYYYYMM(fine) ORDER BY (id, toDate(fine))":    {epoch.Dating{Column: "fine", Timed: true}, "Asia/Tokyo"},
		"ReplacingMergeTree PARTITION BY toYYYYMM(at, 'UTC') ORDER BY at":                   {Dating: epoch.Dating{Column: "at", Timed: true}},
		"ReplacingMergeTree(at) PARTITION BY toYYYYMM(at) ORDER BY id":                      {},
		"ReplacingMergeTree PARTITION BY toYYYYMM(at) ORDER BY (id, toYear(at))":            {},
		"ReplacingMergeTree PARTITION BY toYYYYMM(at) ORDER BY (least(id, at, day), id)":    {},
		"MergeTree PARTITION BY (toYYYYMM(at), day) ORDER BY id":                            {},
		"MergeTree PARTITION BY toYYYYMM(maybe) ORDER BY id":                                {},
		"MergeTree PARTITION BY toYYYYMM(far) ORDER BY id":                                  {},
		"MergeTree ORDER BY at": {},
	} {
		if got := datingOf(columns + engine); got != want {
			t.Errorf("%s: got %+v, want %+v", engine, got, want)
		}
	}
}

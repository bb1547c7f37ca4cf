package table

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// Table packs the series in the order in which replies list them.
func (b *Builder) Table() (Table, error) {
	if b.err != nil {
		return nil, b.err
	}
	slices.SortFunc(b.series, b.compare)
	if b.view.Kind == metric.CohortsView {
		return pack(cohortRecords(b.series)), nil
	}
	return pack(b.entityRecords()), nil
}

// compare orders series by entity, then by rank, then by group.
func (b *Builder) compare(x, y series) int {
	if order := bytes.Compare(x.key, y.key); order != 0 {
		return order
	}
	if x.rank != y.rank {
		return compareRanks(x.rank, y.rank)
	}
	if b.view.Kind == metric.TimeseriesView {
		return compareByDimension(x.group, y.group)
	}
	return slices.Compare(x.group, y.group)
}

// compareRanks orders two different ranks, with the remainder last.
func compareRanks(x, y int) int {
	switch {
	case x == remainderRank:
		return 1
	case y == remainderRank:
		return -1
	default:
		return cmp.Compare(x, y)
	}
}

// compareByDimension orders groups as Insight orders a timeseries: by one
// dimension's value and label before the next dimension's.
func compareByDimension(x, y []string) int {
	dimensions := len(x) / 2
	for i := range dimensions {
		byValue := strings.Compare(x[i], y[i])
		byLabel := strings.Compare(x[dimensions+i], y[dimensions+i])
		if order := cmp.Or(byValue, byLabel); order != 0 {
			return order
		}
	}
	return 0
}

// entityRecords joins the sorted series of each entity into one record.
func (b *Builder) entityRecords() []record {
	records := make([]record, 0, len(b.series))
	payloads := make([]byte, 0, b.bytes)
	start := 0
	for i, s := range b.series {
		payloads = b.appendHead(payloads, s.rank, s.group)
		for _, value := range s.values {
			payloads = appendFloat(payloads, value)
		}
		isEntitysLast := i+1 == len(b.series) || !bytes.Equal(s.key, b.series[i+1].key)
		if isEntitysLast {
			records = append(records, record{key: s.key, payload: payloads[start:]})
			start = len(payloads)
		}
	}
	return records
}

// cohortRecords gives each entity its cohort's number, or nothing for a NULL
// cohort. A record for each cohort follows, with the positions of its members.
func cohortRecords(entities []series) []record {
	records := make([]record, len(entities))
	var cohorts []record
	numbers := map[string]int{}
	for position, entity := range entities {
		records[position].key = entity.key
		if len(entity.group) == 0 {
			continue
		}
		name := entity.group[0]
		number, known := numbers[name]
		if !known {
			number = len(cohorts)
			numbers[name] = number
			cohorts = append(cohorts, record{key: cohortRecordKey(number)})
		}
		records[position].payload = appendUint(nil, number)
		cohorts[number].payload = appendUint(cohorts[number].payload, position)
	}
	return append(records, cohorts...)
}

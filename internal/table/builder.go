package table

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/metricache/metricache/internal/metric"
)

var (
	// ErrTooBig says that a table outgrew its limit in bytes.
	ErrTooBig = errors.New("the result outgrew its memory limit")
	// ErrCrowded says that other builders had the memory that this one needed.
	ErrCrowded = errors.New("too many populations are being built at once")
)

// Builder collects a view's series in any order. Past a limit it drops them all.
type Builder struct {
	// Shared, if set, counts the memory of all builders that share it. It is limited to SharedBytes.
	Shared *atomic.Int64
	taken  int64

	view              *metric.View
	width             int
	maxRows, maxBytes int

	series      []series
	index       map[string]int // only a timeseries meets a series twice
	scratch     []byte
	rows, bytes int
	err         error
}

type series struct {
	entity []byte
	rank   int
	group  []string // the dimensions' values, then their labels
	values []float64
}

// NewBuilder starts a table. Going past maxRows is metric.TooLarge, and past maxBytes ErrTooBig.
func NewBuilder(view *metric.View, maxRows, maxBytes int) *Builder {
	return &Builder{view: view, width: width(view), maxRows: maxRows, maxBytes: maxBytes, index: map[string]int{}}
}

// width is how many floats a series holds: a total and its points, or a
// histogram's bounds and counts.
func width(view *metric.View) int {
	if view.Kind == metric.HistogramView {
		return 2 + metric.HistogramBins
	}
	return view.SeriesRows()
}

// Series returns the floats of a series for the caller to set; they start as
// Null. Rank 0 in a limited view is the remainder. It returns nil past a limit.
func (b *Builder) Series(id string, rank int, group []string) []float64 {
	if b.err != nil {
		return nil
	}
	b.scratch = appendEntityKey(b.scratch[:0], id)
	keyLength := len(b.scratch)
	b.scratch = b.appendHead(b.scratch, rank, group)
	if b.view.Kind == metric.TimeseriesView {
		b.scratch = binary.AppendUvarint(b.scratch, uint64(keyLength))
		if at, ok := b.index[string(b.scratch)]; ok {
			return b.series[at].values
		}
		b.index[string(b.scratch)] = len(b.series)
	}
	b.rows, b.bytes = b.rows+b.view.SeriesRows(), b.bytes+5+len(b.scratch)+8*b.width
	if b.rows > b.maxRows {
		b.Fail(metric.TooLarge)
		return nil
	}
	if err := b.take(seriesOverhead + 2*len(b.scratch) + 8*b.width); err != nil {
		b.Fail(err)
		return nil
	}
	values := slices.Repeat([]float64{Null}, b.width)
	b.series = append(b.series, series{slices.Clone(b.scratch[:keyLength]), rank, slices.Clone(group), values})
	return values
}

// seriesOverhead is about what a series takes while it is collected, beside its head and its floats.
const seriesOverhead = 200

// SharedBytes is the memory of all builders that share a count.
const SharedBytes = 96 << 20

func (b *Builder) take(bytes int) error {
	var all int64
	if b.Shared != nil {
		b.taken, all = b.taken+int64(bytes), b.Shared.Add(int64(bytes))
	}
	switch {
	case b.bytes > b.maxBytes || b.taken > SharedBytes:
		return ErrTooBig
	case all > SharedBytes:
		return ErrCrowded
	}
	return nil
}

// Release gives back what the builder took of the shared memory.
func (b *Builder) Release() {
	if b.series, b.index = nil, nil; b.Shared != nil {
		b.Shared.Add(-b.taken)
	}
	b.taken = 0
}

// Fail drops the series and makes Table return err, unless it failed before.
func (b *Builder) Fail(err error) {
	b.err = cmp.Or(b.err, err)
	b.Release()
}

func (b *Builder) appendHead(payload []byte, rank int, group []string) []byte {
	if b.view.Limit != nil {
		payload = binary.AppendUvarint(payload, uint64(rank))
	}
	for _, text := range group {
		payload = appendText(payload, text)
	}
	return payload
}

// Table packs the series in the order of the contract.
func (b *Builder) Table() (Table, error) {
	if b.err != nil {
		return nil, b.err
	}
	slices.SortFunc(b.series, b.compare)
	if b.view.Kind == metric.CohortsView {
		return packCohorts(b.series), nil
	}
	records := make([]record, 0, len(b.series))
	payloads := make([]byte, 0, b.bytes)
	start := 0
	for i, s := range b.series {
		payloads = b.appendHead(payloads, s.rank, s.group)
		for _, value := range s.values {
			payloads = appendFloat(payloads, value)
		}
		if i+1 == len(b.series) || !bytes.Equal(s.entity, b.series[i+1].entity) {
			records, start = append(records, record{s.entity, payloads[start:]}), len(payloads)
		}
	}
	return pack(records), nil
}

func (b *Builder) compare(x, y series) int {
	if order := bytes.Compare(x.entity, y.entity); order != 0 {
		return order
	}
	if x.rank != y.rank {
		return cmp.Compare(uint(x.rank-1), uint(y.rank-1)) // wraps the remainder round to the end
	}
	if b.view.Kind != metric.TimeseriesView {
		return slices.Compare(x.group, y.group)
	}
	// Insight orders series by one dimension's value and label before the next dimension's.
	for i, n := 0, len(x.group)/2; i < n; i++ {
		if order := cmp.Or(strings.Compare(x.group[i], y.group[i]), strings.Compare(x.group[n+i], y.group[n+i])); order != 0 {
			return order
		}
	}
	return 0
}

// packCohorts gives each entity its cohort's number, or nothing for a NULL
// cohort, and adds a record for each cohort with the positions of its members.
func packCohorts(entities []series) Table {
	records := make([]record, len(entities))
	numbers := map[string]int{}
	for i, entity := range entities {
		records[i].key = entity.entity
		if len(entity.group) == 0 {
			continue
		}
		number, known := numbers[entity.group[0]]
		if !known {
			number = len(numbers)
			numbers[entity.group[0]] = number
			records = append(records, record{key: cohortRecordKey(number)})
		}
		records[i].payload = binary.AppendUvarint(nil, uint64(number))
		members := &records[len(entities)+number].payload
		*members = binary.AppendUvarint(*members, uint64(i))
	}
	return pack(records)
}

func cohortRecordKey(number int) []byte {
	return binary.BigEndian.AppendUint32([]byte{cohortKey}, uint32(number))
}

package table

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/metricache/metricache/internal/metric"
)

var (
	// ErrTooBig says that a table outgrew its limit in bytes.
	ErrTooBig = errors.New("the result outgrew its memory limit")
	// ErrCrowded says that other builders had the memory that this one needed.
	ErrCrowded = errors.New("too many populations are being built at once")
)

// Meter counts the memory of the request that a table is built for.
type Meter interface {
	Charge(bytes int) error
	Refund(bytes int)
}

// Allowance is memory that several builders share.
type Allowance struct {
	Limit int64
	taken atomic.Int64
}

const (
	// recordOverhead is what a packed record takes beside its key and payload: an offset and the key's length.
	recordOverhead = wordBytes + 1
	// seriesOverhead is about what a series takes while it is collected, beside its name and its floats.
	seriesOverhead = 200
)

// Builder collects a view's series in any order. Past a limit it drops them all.
type Builder struct {
	// Shared, if set, bounds the memory of this builder together with others. Otherwise Meter does, if that is set.
	Shared *Allowance
	Meter  Meter
	taken  int64 // this builder's part of either

	view              *metric.View
	width             int // floats in a series
	maxRows, maxBytes int

	series       []series
	byName       map[string]int // indexes into series; only a timeseries meets a series twice
	scratch      []byte
	rows, bytes  int // the size of the table so far
	err, starved error
}

type series struct {
	key    []byte // of its entity
	rank   int
	group  []string // the dimensions' values, then their labels
	values []float64
}

// remainderRank is the rank of the series that holds all groups past a view's limit.
const remainderRank = 0

// NewBuilder starts a table. Going past maxRows is metric.TooLarge, and past maxBytes ErrTooBig.
func NewBuilder(view *metric.View, maxRows, maxBytes int) *Builder {
	return &Builder{view: view, width: width(view), maxRows: maxRows, maxBytes: maxBytes, byName: map[string]int{}}
}

// width is how many floats a series holds.
func width(view *metric.View) int {
	switch {
	case view.Kind == metric.HistogramView: // its two bounds and its counts
		return 2 + metric.HistogramBins
	case view.Kind == metric.RollupView: // its value and the number of contributors
		return 2
	case view.WithParts: // the total and each point have a value, a numerator and a denominator
		return 3 * view.SeriesRows()
	default:
		return view.SeriesRows()
	}
}

// Series returns the floats of a series for the caller to set; they start as
// Null. Rank 0 in a limited view is the remainder. It returns nil past a limit.
func (b *Builder) Series(id string, rank int, group []string) []float64 {
	if b.err != nil {
		return nil
	}
	// A series is named by its entity's key and its head.
	name := appendEntityKey(b.scratch[:0], id)
	keyLength := len(name)
	name = b.appendHead(name, rank, group)
	if b.view.Kind == metric.TimeseriesView {
		name = appendUint(name, keyLength) // keys differ in length, so say where this one ends
	}
	b.scratch = name

	// A timeseries arrives as a row for its total and a row for each point.
	if b.view.Kind == metric.TimeseriesView {
		if at, known := b.byName[string(name)]; known {
			return b.series[at].values
		}
		b.byName[string(name)] = len(b.series)
	}
	if err := b.reserve(len(name)); err != nil {
		b.Fail(err)
		return nil
	}
	values := slices.Repeat([]float64{Null}, b.width)
	b.series = append(b.series, series{
		key:    slices.Clone(name[:keyLength]),
		rank:   rank,
		group:  slices.Clone(group),
		values: values,
	})
	return values
}

// appendHead adds what comes before the floats of a packed series.
func (b *Builder) appendHead(payload []byte, rank int, group []string) []byte {
	if b.view.Limit != nil {
		payload = appendUint(payload, rank)
	}
	for _, text := range group {
		payload = appendText(payload, text)
	}
	return payload
}

// reserve counts one more series against the limits.
func (b *Builder) reserve(nameBytes int) error {
	b.rows += b.view.SeriesRows()
	if b.rows > b.maxRows {
		return metric.TooLarge
	}
	valueBytes := floatBytes * b.width
	b.bytes += recordOverhead + nameBytes + valueBytes
	if b.bytes > b.maxBytes {
		return ErrTooBig
	}
	// The name may be held twice: in the series and in byName.
	return b.takeShared(int64(seriesOverhead + 2*nameBytes + valueBytes))
}

func (b *Builder) takeShared(bytes int64) error {
	if b.Shared == nil {
		return b.charge(bytes)
	}
	b.taken += bytes
	takenByAll := b.Shared.taken.Add(bytes)
	switch {
	case b.taken > b.Shared.Limit:
		return ErrTooBig
	case takenByAll > b.Shared.Limit:
		return ErrCrowded
	default:
		return nil
	}
}

func (b *Builder) charge(bytes int64) error {
	if b.Meter == nil {
		return nil
	}
	err := b.Meter.Charge(int(bytes))
	if err == nil {
		b.taken += bytes
	}
	b.starved = err
	return err
}

// Starved returns the Meter's refusal, if that is why the builder has failed.
func (b *Builder) Starved() error { return b.starved }

// Release drops the series and gives back what the builder took of the shared memory.
func (b *Builder) Release() {
	b.series = nil
	b.byName = nil
	if b.Shared != nil {
		b.Shared.taken.Add(-b.taken)
	} else if b.Meter != nil {
		b.Meter.Refund(int(b.taken))
	}
	b.taken = 0
}

// Fail drops the series and makes Table return err, unless it failed before.
func (b *Builder) Fail(err error) {
	if b.err == nil {
		b.err = err
	}
	b.Release()
}

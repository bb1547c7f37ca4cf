package table

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/metric"
)

func checkFailure(t *testing.T, builder *Builder, want error) {
	t.Helper()
	if builder.Series(person(999), 0, nil) != nil {
		t.Error("a failed builder took a series")
	}
	table, err := builder.Table()
	if table != nil || !errors.Is(err, want) {
		t.Errorf("got %d bytes and error %v, want only the error %v", len(table), err, want)
	}
}

func TestSeriesStartsAsNulls(t *testing.T) {
	widths := map[*metric.View]int{periodView: 1, dailyView(): 3, {Kind: metric.HistogramView}: 12}
	for view, width := range widths {
		values := NewBuilder(view, math.MaxInt, math.MaxInt).Series(person(1), 0, nil)
		if len(values) != width || slices.ContainsFunc(values, func(x float64) bool { return !isNull(x) }) {
			t.Errorf("a %s series starts as %v, want %d nulls", view.Kind, values, width)
		}
	}
}

func TestTimeseriesCountsARepeatedSeriesOnce(t *testing.T) {
	builder := NewBuilder(dailyView("repo"), 3, math.MaxInt)
	builder.Series(person(1), 0, []string{"a", "A"})[1] = 7
	again := builder.Series(person(1), 0, []string{"a", "A"})
	if len(again) != 3 || again[1] != 7 {
		t.Errorf("the series came back as %v", again)
	}
}

func TestRowLimit(t *testing.T) {
	builder := NewBuilder(dailyView(), 6, math.MaxInt) // two series of three rows
	for n := 1; n <= 3; n++ {
		if taken := builder.Series(person(n), 0, nil) != nil; taken != (n <= 2) {
			t.Errorf("series %d: taken is %t", n, taken)
		}
	}
	checkFailure(t, builder, metric.TooLarge)
}

func TestByteLimit(t *testing.T) {
	const recordBytes = 4 + 1 + 17 + 8 // an offset, a key's length, the key and a float
	builder := NewBuilder(periodView, math.MaxInt, 2*recordBytes)
	for n := 1; n <= 3; n++ {
		if taken := builder.Series(person(n), 0, nil) != nil; taken != (n <= 2) {
			t.Errorf("series %d: taken is %t", n, taken)
		}
	}
	checkFailure(t, builder, ErrTooBig)
}

func TestFirstFailureStays(t *testing.T) {
	first := errors.New("first")
	builder := NewBuilder(periodView, math.MaxInt, math.MaxInt)
	builder.Fail(first)
	builder.Fail(errors.New("second"))
	checkFailure(t, builder, first)
}

const sharedBytes = 4 << 20

func sharingBuilder(shared *Allowance) *Builder {
	builder := NewBuilder(periodView, math.MaxInt, math.MaxInt)
	builder.Shared = shared
	return builder
}

func TestReleaseGivesBackOnlyTheBuildersOwnMemory(t *testing.T) {
	shared := Allowance{Limit: sharedBytes}
	first := sharingBuilder(&shared)
	first.Series(person(1), 0, nil)
	one := shared.taken.Load()
	second := sharingBuilder(&shared)
	second.Series(person(2), 0, nil)
	if one <= 0 || shared.taken.Load() != 2*one {
		t.Fatalf("one builder takes %d bytes, and two take %d", one, shared.taken.Load())
	}
	first.Release()
	first.Release()
	if shared.taken.Load() != one {
		t.Errorf("%d bytes are still taken, want %d", shared.taken.Load(), one)
	}
}

func TestBuilderIsCrowdedOutByOthers(t *testing.T) {
	const others = sharedBytes - 300 // leaves room for one series
	shared := Allowance{Limit: sharedBytes}
	shared.taken.Store(others)
	builder := sharingBuilder(&shared)
	if builder.Series(person(1), 0, nil) == nil {
		t.Fatal("the first series did not fit")
	}
	builder.Series(person(2), 0, nil)
	checkFailure(t, builder, ErrCrowded)
	if shared.taken.Load() != others {
		t.Errorf("the failed builder kept %d bytes", shared.taken.Load()-others)
	}
}

// Trying again later cannot help such a builder, so it must not blame the others.
func TestBuilderThatAloneOutgrowsSharedMemoryIsTooBig(t *testing.T) {
	shared := Allowance{Limit: sharedBytes}
	builder := sharingBuilder(&shared)
	group := []string{strings.Repeat("x", 1<<20)}
	for n := range sharedBytes >> 20 {
		builder.Series(person(n), 0, group)
	}
	checkFailure(t, builder, ErrTooBig)
	if shared.taken.Load() != 0 {
		t.Errorf("the failed builder kept %d bytes", shared.taken.Load())
	}
}

func TestOrderOfArrivalDoesNotChangeTheTable(t *testing.T) {
	view := dailyView("repo")
	inputs := []input{
		{person(2), 0, []string{"a", "A"}, []float64{1}},
		{person(1), 0, []string{"b", "B"}, []float64{2}},
		{person(1), 0, []string{"a", "A"}, []float64{3}},
	}
	forward := build(t, view, inputs...)
	slices.Reverse(inputs)
	if backward := build(t, view, inputs...); !bytes.Equal(forward, backward) {
		t.Errorf("the tables differ:\n%x\n%x", forward, backward)
	}
}

// The warehouse scans every row into the same slice.
func TestBuilderCopiesTheGroup(t *testing.T) {
	view := dailyView("repo")
	builder := NewBuilder(view, math.MaxInt, math.MaxInt)
	group := []string{"a", "A"}
	builder.Series(person(1), 0, group)
	group[0] = "b"
	got, err := builder.Table()
	want := build(t, view, input{id: person(1), group: []string{"a", "A"}})
	if err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %x and error %v, want %x", got, err, want)
	}
}

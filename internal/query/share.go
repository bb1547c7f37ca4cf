package query

import (
	"slices"
	"strconv"

	"github.com/metricache/metricache/internal/metric"
)

const (
	// ClickHouse computes every column for every grouping, so past a few
	// groupings a second pass is cheaper than a wider one.
	maxScanShapes = 4
	// A scan takes no more views once its filters would grow past this size.
	maxScanFilterBytes = 64 << 10
	// Nor does it once its weight would pass this. ClickHouse's time to analyse a statement grows
	// with the square of its size, and passes that of a further scan long before any limit on size.
	maxScanWeight = 200
)

// findScan returns the first scan that can answer want too, or nil.
func findScan(scans []*scan, want Want) *scan {
	for _, s := range scans {
		if s.canShare(want) && s.hasRoomFor(want.View) {
			return s
		}
	}
	return nil
}

// canShare reports whether want reads the same kind of rows as the scan, and can be grouped beside its views.
func (s *scan) canShare(want Want) bool {
	first := s.wants[0]
	if needsOwnScan(first.View) || needsOwnScan(want.View) {
		return false
	}
	if first.isForEveryone() != want.isForEveryone() || first.View.Pooled() != want.View.Pooled() {
		return false
	}
	if want.View.Pooled() && !slices.Equal(first.IDs, want.IDs) { // any further entity would be pooled too
		return false
	}
	return s.sameRows(first.View, want.View, want.View.Metric)
}

func needsOwnScan(view *metric.View) bool { return view.Page != nil || takesLatestLabels(view) }

func (s *scan) hasRoomFor(view *metric.View) bool {
	shapeFits := len(s.shapes) < maxScanShapes || slices.Contains(s.shapes, shape(view))
	filtersFit := s.filterBytes+filterBytes(view.Filters) <= maxScanFilterBytes
	return shapeFits && filtersFit && s.weight+weight(view) <= maxScanWeight
}

// weight is about how much SQL a view adds once its aliases are written out. A plain period view has 1.
func weight(view *metric.View) int {
	uses := 1
	switch {
	case view.Kind == metric.HistogramView:
		uses = 5 * metric.HistogramBins
	case view.Limit != nil:
		uses = 10 * (1 + len(view.Dimensions))
	case len(view.Dimensions) > 0:
		uses = 2
	}
	return uses * (1 + len(view.Filters))
}

// add makes the scan answer want, which has this index among the wants given to Compile.
func (s *scan) add(index int, want Want) {
	s.wants = append(s.wants, want)
	s.outputs = append(s.outputs, Output{Want: index, Rows: noColumn})
	s.filterBytes += filterBytes(want.View.Filters)
	s.weight += weight(want.View)
	addOnce(&s.shapes, shape(want.View))
}

// shape is equal for views that group their rows alike.
func shape(view *metric.View) string {
	shape := string(view.Bucket) + "/" + commas(view.Dimensions)
	if view.Limit == nil {
		return shape
	}
	shape += "/" + view.Limit.RankBy.Key + "/" + strconv.Itoa(view.Limit.Count)
	if len(view.Filters) > 0 {
		shape += "/" + view.Metric.Key // the ranking depends on this metric's filters
	}
	return shape
}

// sameRows reports whether m's rows for view can be read along with the rows of first.
func (c Compiler) sameRows(first, view *metric.View, m *metric.Metric) bool {
	sameScope := view.Tenant == first.Tenant && m.EntityType == first.Metric.EntityType
	sameTime := view.Period == first.Period && isTimed(view, m) == isTimed(first, first.Metric)
	if !sameScope || !sameTime {
		return false
	}
	return samePreparation(m, first.Metric) && c.sameRelation(m.Source, first.Metric.Source)
}

// samePreparation reports whether two metrics need the same work on their rows before aggregating.
// Only an increase needs any.
func samePreparation(a, b *metric.Metric) bool {
	if isIncrease(a) || isIncrease(b) {
		return a.Computation == b.Computation && (!a.Mapped() || slices.Equal(a.Measures, b.Measures))
	}
	return true
}

func (c Compiler) sameRelation(a, b *metric.Source) bool {
	return a == b || a.Mapping == nil && b.Mapping == nil && c.sourceSQL(a) == c.sourceSQL(b)
}

package query

import (
	"fmt"
	"strconv"

	"github.com/metricache/metricache/internal/metric"
)

// observations is the rows of one metric within a scan. Its methods return SQL that aggregates them.
type observations struct {
	metric      *metric.Metric
	conditions  []string // single the rows out, beside their measure
	onlyMeasure bool     // the scan reads no other measure, so none needs testing

	stages *stages // if set, aggregates merge the states of the first stage
	window string  // if set, aggregates run over this window
}

// call spells a call of an aggregate function on the scan's rows.
func (o observations) call(function, parameters, arguments string) string {
	if o.stages == nil {
		return call(function, parameters, arguments)
	}
	merged := o.stages.merge(function, parameters, arguments)
	if o.window == "" {
		return merged
	}
	return merged + " OVER (" + o.window + ")"
}

// where is the condition that passes the rows of some of the metric's measures.
func (o observations) where(measures []string, more ...string) string {
	conditions := make([]string, 0, usualConditions)
	if o.onlyMeasure || o.metric.Mapped() {
		conditions = append(conditions, "1")
	} else {
		conditions = append(conditions, oneOf("measure_key", measures))
	}
	conditions = append(conditions, o.conditions...)
	conditions = append(conditions, more...)
	return and(conditions)
}

// count is how many rows there are, with or without a value.
func (o observations) count() string { return o.call("countIf", "", o.where(o.metric.Measures)) }

// aggregate applies a function to the values of one measure. No values give NULL.
func (o observations) aggregate(function, parameters, measure string) string {
	return o.call(function+"If", parameters, columnsOf(o.metric).float(measure)+", "+o.where([]string{measure}))
}

// sum adds a mapped column up in its own type, so that decimals stay exact.
func (o observations) sum(measure string) string {
	c := columnsOf(o.metric)
	if !c.mapped() {
		return o.aggregate("sum", "", measure)
	}
	return "toFloat64(" + o.call("sumIf", "", "toNullable("+c.value(measure)+"), "+o.where(nil)) + ")"
}

// denominator is that of a ratio.
func (o observations) denominator() string {
	measure := o.metric.Measures[1]
	if !o.metric.Computation.PerSubject {
		return o.sum(measure)
	}
	subject := columnsOf(o.metric).subject(measure)
	where := o.where([]string{measure}, "isNotNull("+subject+")")
	return "nullIf(toFloat64(" + o.call("uniqExactIf", "", "(entity_id, "+subject+"), "+where) + "), 0)"
}

// contributors is the number of entities that have a row.
func (o observations) contributors() string {
	return "toFloat64(" + o.call("uniqExactIf", "", "entity_id, "+o.where(o.metric.Measures)) + ")"
}

// grain says what a value covers. Only a distinct count depends on it.
type grain int

const (
	wholePeriod grain = iota // the value of a period view
	perGroup                 // the value of a series, a bucket or a ranked group
)

// value is the metric's transformed value.
func (o observations) value(g grain) string {
	return transformed(o.metric.Transform, o.rawValue(g))
}

func (o observations) rawValue(g grain) string {
	computation := o.metric.Computation
	measure := o.metric.Measures[0]
	switch computation.Aggregate {
	case metric.Sum:
		return o.sum(measure)
	case metric.Count:
		return "nullIf(toFloat64(" + o.count() + "), 0)"
	case metric.Ratio:
		return number(*computation.Scale) + " * " + o.sum(measure) + " / nullIf(" + o.denominator() + ", 0)"
	case metric.Percentile:
		return o.aggregate("quantileExact", "("+number(*computation.Q)+")", measure)
	case metric.Deviation:
		return "if(" + o.aggregate("count", "", measure) + " > 1, " + o.aggregate("stddevSampStable", "", measure) + ", NULL)"
	case metric.Median:
		return o.aggregate("quantileExact", "(0.5)", measure)
	case metric.Quantile:
		return o.aggregate("quantileExact", "("+number(*computation.Level)+")", measure)
	case metric.Mean:
		return o.aggregate("avg", "", measure)
	case metric.Min:
		return o.aggregate("min", "", measure)
	case metric.Max:
		return o.aggregate("max", "", measure)
	case metric.Increase:
		return o.call("sumIf", "", "_increase, "+o.where(o.metric.Measures))
	case metric.DistinctCount:
		return o.distinctCount(g)
	default:
		return "" // the catalog admits no other aggregate
	}
}

// distinctCount counts subjects. Rows that have none give NULL for a whole period, and zero for a group.
func (o observations) distinctCount(g grain) string {
	subject := columnsOf(o.metric).subject(o.metric.Measures[0])
	subjects := "toFloat64(" + o.call("uniqExactIf", "", subject+", "+o.where(o.metric.Measures)) + ")"
	if g == wholePeriod {
		return "nullIf(" + subjects + ", 0)"
	}
	return "if(" + o.count() + " = 0, NULL, " + subjects + ")"
}

// binsSQL maps an array of events to the index of each one's bin. It takes the events and the number of bins.
// The outer function only gives the events a name, since ClickHouse analyses an alias again wherever it stands.
const binsSQL = `arrayMap(_all -> arrayMap(x -> if(arrayMax(_all) = arrayMin(_all), 0, ` +
	`least(%[2]d - 1, floor((x - arrayMin(_all)) * %[2]d / (arrayMax(_all) - arrayMin(_all))))), _all), [%[1]s])[1]`

// histogram returns the columns for the lowest value, the highest, and the count of each bin.
func (o observations) histogram(b *builder) []string {
	value := columnsOf(o.metric).value(o.metric.Measures[0])
	event := "assumeNotNull(" + transformed(o.metric.Transform, "toFloat64("+value+")") + ")"
	usable := o.where(o.metric.Measures, "isNotNull("+value+")", "isFinite("+event+")")
	events := b.alias(o.call("groupArrayIf", "", event+", "+usable))
	lowest := "arrayMin(" + events + ")"
	highest := "arrayMax(" + events + ")"
	bins := b.alias(fmt.Sprintf(binsSQL, events, metric.HistogramBins))

	columns := make([]string, 0, 2+metric.HistogramBins)
	columns = append(columns, "if(empty("+events+"), NULL, "+lowest+")", highest)
	for i := range metric.HistogramBins {
		columns = append(columns, "toFloat64(countEqual("+bins+", "+strconv.Itoa(i)+"))")
	}
	return columns
}

// transformed applies a metric's transform to the expression raw.
func transformed(t metric.Transform, raw string) string {
	x := raw
	if t.Multiplier != nil {
		x = number(*t.Multiplier) + " * (" + x + ")"
	}
	if t.Offset != nil {
		x += " + " + number(*t.Offset)
	}
	if t.ClampMin == nil && t.ClampMax == nil {
		return x
	}
	if t.ClampMin != nil {
		x = "greatest(" + number(*t.ClampMin) + ", " + x + ")"
	}
	if t.ClampMax != nil {
		x = "least(" + number(*t.ClampMax) + ", " + x + ")"
	}
	// least and greatest skip NULL, and would turn it into the bound.
	return "if(isNull(" + raw + "), NULL, " + x + ")"
}

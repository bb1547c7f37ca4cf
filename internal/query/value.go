package query

import (
	"encoding/base64"
	"strconv"

	"github.com/metricache/metricache/internal/metric"
)

// observations is the rows of one metric within a scan.
type observations struct {
	metric *metric.Metric
	// conditions single them out, beside the measure.
	conditions []string
	// only says that the scan reads no other measure.
	only bool
	// call spells a call of an aggregate function on the scan's rows.
	call func(function, parameters, arguments string) string
}

func call(function, parameters, arguments string) string {
	return function + parameters + "(" + arguments + ")"
}

func (o observations) where(measures []string, more ...string) string {
	test := oneOf("measure_key", measures)
	if o.only {
		test = "1"
	}
	return and(append(append([]string{test}, o.conditions...), more...))
}

// count is how many rows there are, with or without a value.
func (o observations) count() string { return o.call("countIf", "", o.where(o.metric.Measures)) }

// aggregate applies a function to the values of one input. No values give NULL.
func (o observations) aggregate(function, parameters string, input int) string {
	return o.call(function+"If", parameters, "toNullable(toFloat64(value)), "+o.where(o.metric.Measures[input:input+1]))
}

// value is the metric's transformed value. In a grouped view, rows that have
// no subject count as zero subjects; elsewhere they give no value.
func (o observations) value(grouped bool) string {
	var raw string
	switch c := o.metric.Computation; c.Aggregate {
	case metric.Sum:
		raw = o.aggregate("sum", "", 0)
	case metric.Ratio:
		raw = number(*c.Scale) + " * " + o.aggregate("sum", "", 0) + " / nullIf(" + o.aggregate("sum", "", 1) + ", 0)"
	case metric.Median:
		raw = o.aggregate("quantileExact", "(0.5)", 0)
	case metric.Quantile:
		raw = o.aggregate("quantileExact", "("+number(*c.Level)+")", 0)
	case metric.Mean:
		raw = o.aggregate("avg", "", 0)
	case metric.Min, metric.Max:
		raw = o.aggregate(string(c.Aggregate), "", 0)
	case metric.Increase:
		raw = o.call("sumIf", "", "_increase, "+o.where(o.metric.Measures))
	case metric.DistinctCount:
		subjects := "toFloat64(" + o.call("uniqExactIf", "", "subject_key, "+o.where(o.metric.Measures)) + ")"
		raw = "nullIf(" + subjects + ", 0)"
		if grouped {
			raw = "if(" + o.count() + " = 0, NULL, " + subjects + ")"
		}
	}
	return transformed(o.metric.Transform, raw)
}

// histogram returns the lowest and highest value and the count of each bin.
func (o observations) histogram(b *builder) []string {
	event := "assumeNotNull(" + transformed(o.metric.Transform, "toFloat64(value)") + ")"
	events := b.name(o.call("groupArrayIf", "", event+", "+o.where(o.metric.Measures, "isNotNull(value)", "isFinite("+event+")")))
	lo, hi, bins := "arrayMin("+events+")", "arrayMax("+events+")", strconv.Itoa(metric.HistogramBins)
	indexes := b.name("arrayMap(x -> if(" + hi + " = " + lo + ", 0, least(" + bins + " - 1, floor((x - " + lo + ") * " + bins + " / (" + hi + " - " + lo + ")))), " + events + ")")
	columns := []string{"if(empty(" + events + "), NULL, " + lo + ")", hi}
	for i := range metric.HistogramBins {
		columns = append(columns, "toFloat64(countEqual("+indexes+", "+strconv.Itoa(i)+"))")
	}
	return columns
}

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

// Over HTTP, parameters travel in a URL of at most 1 MiB. Percent-encoding can
// triple a filter; base64 keeps the largest legal ones within the limit.
const plainFilterBytes = 4096

func filterCondition(b *builder, filter metric.Filter) string {
	var values string
	if filterBytes(filter) <= plainFilterBytes {
		values = b.list(filter.Values)
	} else {
		encoded := make([]string, len(filter.Values))
		for i, value := range filter.Values {
			encoded[i] = base64.RawURLEncoding.EncodeToString([]byte(value))
		}
		values = "(SELECT base64URLDecode(arrayJoin(" + b.list(encoded) + ")))"
	}
	at := dimensionIndex(filter.Dimension)
	return "ifNull(" + at + " > 0 AND dimensions.2[" + at + "] IN " + values + ", 0)"
}

func filterBytes(filters ...metric.Filter) (n int) {
	for _, filter := range filters {
		for _, value := range filter.Values {
			n += len(value) + len("'',")
		}
	}
	return n
}

func dimensionIndex(dimension string) string {
	return "indexOf(dimensions.1, " + literal(dimension) + ")"
}

// dimensionColumns returns the expressions for the dimensions' values and labels.
func dimensionColumns(dimensions []string) (values, labels []string) {
	for _, dimension := range dimensions {
		at := dimensionIndex(dimension)
		element := func(position, fallback string) string {
			return "ifNull(if(" + at + " = 0, NULL, dimensions." + position + "[" + at + "]), " + fallback + ")"
		}
		values, labels = append(values, element("2", "'__unknown__'")), append(labels, element("3", "'Unknown'"))
	}
	return values, labels
}

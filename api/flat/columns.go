package flat

import (
	"slices"
	"strconv"

	"github.com/metricache/metricache/internal/metric"
)

// fixedColumns are all that are not named after a dimension or a quantile, in their order. Dimensions come before value.
var fixedColumns = []string{
	"metric_key", "view", "entity_id", "bucket_start",
	"value", "compare_to", "numerator", "denominator", "contributing_entity_count", "rank", "remainder",
	"lo", "hi", "count", "p25", "median", "p75", "min", "max", "n", "next_cursor",
}

// columnsOf returns those that a request's views can fill.
func columnsOf(request *metric.Request) []string {
	wanted := []string{"metric_key", "view", "entity_id", "value"}
	if request.Compared != nil {
		wanted = append(wanted, "compare_to")
	}
	var dimensions, quantiles []string
	for _, view := range request.Views() {
		wanted = append(wanted, fixedColumnsOf(view)...)
		for _, key := range view.Dimensions {
			dimensions = addOnce(dimensions, dimensionColumn(key))
			if view.Metric.HasLabels(key) {
				dimensions = addOnce(dimensions, labelColumn(key))
			}
		}
		for _, level := range view.Quantiles {
			quantiles = addOnce(quantiles, quantileColumn(level))
		}
	}
	columns := slices.DeleteFunc(slices.Clone(fixedColumns), func(column string) bool { return !slices.Contains(wanted, column) })
	columns = slices.Insert(columns, slices.Index(columns, "value"), dimensions...)
	return append(columns, quantiles...)
}

func fixedColumnsOf(view *metric.View) []string {
	var columns []string
	switch view.Kind {
	case metric.TimeseriesView:
		columns = []string{"bucket_start"}
	case metric.RollupView:
		columns = []string{"contributing_entity_count"}
	case metric.HistogramView:
		columns = []string{"lo", "hi", "count"}
	case metric.PeerView:
		columns = []string{"p25", "median", "p75", "min", "max", "n"}
	}
	if view.WithParts {
		columns = append(columns, "numerator", "denominator")
	}
	if view.Limit != nil {
		columns = append(columns, "rank", "remainder")
	}
	if view.Page != nil {
		columns = append(columns, "next_cursor")
	}
	return columns
}

// No key has a colon, so these three never give the same name.

func dimensionColumn(key string) string {
	if slices.Contains(fixedColumns, key) {
		return key + ":dimension"
	}
	return key
}

func labelColumn(key string) string { return key + ":label" }

func quantileColumn(level float64) string {
	return "quantile:" + strconv.FormatFloat(level, 'g', -1, 64)
}

func addOnce(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

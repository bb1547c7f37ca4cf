package insight

import (
	"context"
	"encoding/json/v2"
	"strings"
)

// row holds the columns of any query for a view. Each query selects only some of them.
type row struct {
	Entity string  `json:"entity"`
	Cohort *string `json:"cohort"`
	Bucket string  `json:"bucket"`

	Rank        int      `json:"group_rank"`
	GroupValues []string `json:"group_values"`
	GroupLabels []string `json:"group_labels"`

	Result      *float64 `json:"result"`
	Numerator   *float64 `json:"numerator"`
	Denominator *float64 `json:"denominator"`
	// Results has an item for each metric of a batch, or each window of a breakdown.
	Results  []*float64 `json:"results"`
	Compared []*float64 `json:"compared"` // a batch's results over compare_to
	Counts   []int      `json:"counts"`   // of the observations in each window
	Entities int        `json:"entities"`
	Amounts  []float64  `json:"amounts"`
}

// query runs sql under a log_comment, which gets the server's prefix.
func (j *job) query(ctx context.Context, comment, sql string) ([]row, error) {
	return selectRows[row](ctx, j.options, sql, j.logComment(comment))
}

func (j *job) logComment(comment string) string {
	return "log_comment=" + j.options.LogComment + comment
}

func selectRows[Row any](ctx context.Context, options Options, sql string, settings ...string) ([]Row, error) {
	settings = append(settings, "default_format=JSONEachRow", "output_format_json_quote_64bit_integers=0")
	output, err := options.ClickHouse.Query(ctx, options.Database, sql, settings...)
	if err != nil {
		return nil, err
	}
	var rows []Row
	for line := range strings.Lines(output) {
		var r Row
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	return rows, nil
}

package warm

import (
	"strings"
	"testing"
	"time"
)

func TestWindowsEndYesterdayAndHaveTwins(t *testing.T) {
	for _, c := range [][3]string{
		{"week", "2026-10-22", "2026-10-15/2026-10-21 2026-10-08/2026-10-14"},
		{"month", "2026-10-22", "2026-09-22/2026-10-21 2026-08-22/2026-09-21 2026-08-23/2026-09-21"},
		{"month", "2027-04-01", "2027-03-01/2027-03-31 2027-02-01/2027-02-28 2027-01-29/2027-02-28"},
		{"quarter", "2027-01-01", "2026-10-01/2026-12-31 2026-07-01/2026-09-30"},
		{"year", "2027-01-02", "2026-01-02/2027-01-01 2025-01-02/2026-01-01"},
	} {
		today, _ := time.Parse(time.DateOnly, c[1])
		var got []string
		for _, period := range Windows(c[:1], today) {
			got = append(got, period.Span().From+"/"+period.Span().To)
		}
		if strings.Join(got, " ") != c[2] {
			t.Errorf("the %s on %s is %v", c[0], c[1], got)
		}
	}
}

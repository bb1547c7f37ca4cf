// Package doctor checks a deployment's surroundings and prints the fix for each finding.
package doctor

import (
	"fmt"
	"io"
	"strings"
)

// Report prints findings as they come.
type Report struct {
	Out      io.Writer
	Failures int
}

func (r *Report) print(level, subject, finding, fix string) {
	_, _ = fmt.Fprintf(r.Out, "%-4s  %s: %s\n", level, subject, strings.ReplaceAll(strings.TrimSpace(finding), "\n", "\n      "))
	if fix != "" {
		_, _ = fmt.Fprintf(r.Out, "      Fix: %s\n", fix)
	}
}

// OK notes something that is as it should be.
func (r *Report) OK(subject, finding string) { r.print("ok", subject, finding, "") }

// Warn notes something that works, at a cost.
func (r *Report) Warn(subject, finding, fix string) { r.print("warn", subject, finding, fix) }

// Fail notes something that keeps requests from being answered or cached.
func (r *Report) Fail(subject, finding, fix string) {
	r.Failures++
	r.print("FAIL", subject, finding, fix)
}

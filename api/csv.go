package api

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/munnerz/goautoneg"

	"github.com/metricache/metricache/api/flat"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
)

var csvType = []string{"text/csv; charset=utf-8; header=present"}

// prefersCSV reports whether a request's Accept ranks CSV above JSON.
func prefersCSV(r *http.Request) bool {
	for _, accepted := range goautoneg.ParseAccept(strings.ToLower(strings.Join(r.Header["Accept"], ","))) {
		switch accepted.SubType {
		case "csv":
			return accepted.Type == "text" && accepted.Q > 0
		case "json", "*":
			return false
		}
	}
	return false
}

// asCSV returns a reply as flat rows.
func asCSV(plan *fragment.Plan, reply *fragment.Reply, memory *flow.Account) (*fragment.Reply, error) {
	const parsedSize = 4 // times that of the JSON
	if err := memory.Charge(flow.Replying, parsedSize*len(reply.Body)); err != nil {
		return nil, err
	}
	out := &chargedBuffer{memory: memory}
	if err := flat.Write(out, plan.Request(), reply.Body); err != nil {
		return nil, err
	}
	return &fragment.Reply{Body: out.written.Bytes()}, nil
}

// chargedBuffer pays for what it holds. Rows repeat their ids and dimensions, so they can be far larger than their JSON.
type chargedBuffer struct {
	written bytes.Buffer
	memory  *flow.Account
}

func (b *chargedBuffer) Write(data []byte) (int, error) {
	if err := b.memory.Charge(flow.Replying, 2*len(data)); err != nil { // a buffer doubles as it grows
		return 0, err
	}
	return b.written.Write(data)
}

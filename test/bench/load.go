package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// load is one timed run against one address.
type load struct {
	url      string
	headers  string // each ends in CRLF
	bodies   [][]byte
	inFlight int
	// With a length the bodies are sent round and round, and each reply must equal its want.
	length   time.Duration
	want     [][]byte
	cutShort bool // at its length, even within the first round
}

// timing is what a load measured.
type timing struct {
	took      time.Duration
	latencies []time.Duration // sorted
	hits      int
	replies   [][]byte // of a single round
}

func (t timing) rate() float64 { return float64(len(t.latencies)) / t.took.Seconds() }

func (t timing) millis(level float64) float64 {
	return t.latencies[int(level*float64(len(t.latencies)-1))].Seconds() * 1000
}

// run writes prepared bytes to kept-open connections, because net/http's client would cost more than the servers do.
func (l load) run() timing {
	address, path, _ := strings.Cut(strings.TrimPrefix(l.url, "http://"), "/")
	requests := make([][]byte, len(l.bodies))
	for i, body := range l.bodies {
		requests[i] = fmt.Appendf(nil, "POST /%s HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\n%sContent-Length: %d\r\n\r\n%s", path, l.headers, len(body), body)
	}
	result, latencies := timing{replies: make([][]byte, len(requests))}, make([][]time.Duration, l.inFlight)
	var next, hits atomic.Int64
	var clients errgroup.Group
	began := time.Now()
	for client := range l.inFlight {
		clients.Go(func() error {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			defer conn.Close()
			_ = conn.SetDeadline(began.Add(l.length + 10*time.Minute))
			reader, body := bufio.NewReaderSize(conn, 16<<10), new(bytes.Buffer)
			for n := int(next.Add(1) - 1); n < len(requests) && !l.cutShort || time.Since(began) < l.length; n = int(next.Add(1) - 1) {
				i, sent := n%len(requests), time.Now()
				hit, err := exchange(conn, reader, requests[i], body)
				latencies[client] = append(latencies[client], time.Since(sent))
				switch {
				case err != nil:
					return err
				case l.want != nil && !bytes.Equal(body.Bytes(), l.want[i]):
					return fmt.Errorf("a repeat differs from the first reply to %s", l.bodies[i])
				case n < len(requests):
					result.replies[i] = bytes.Clone(body.Bytes())
				}
				if hit {
					hits.Add(1)
				}
			}
			return nil
		})
	}
	check(clients.Wait())
	result.took, result.latencies, result.hits = time.Since(began), slices.Concat(latencies...), int(hits.Load())
	slices.Sort(result.latencies)
	return result
}

func exchange(conn net.Conn, reader *bufio.Reader, request []byte, body *bytes.Buffer) (hit bool, err error) {
	if _, err := conn.Write(request); err != nil {
		return false, err
	}
	response, err := http.ReadResponse(reader, nil)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	body.Reset()
	if _, err = body.ReadFrom(response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %d: %.300s", response.StatusCode, body)
	}
	return response.Header.Get("Cache-Status") == "metricache; hit" || response.Header.Get("X-Cache") == "HIT", err
}

// ratio is the median of a's rate over b's in short turns, so that a machine whose speed drifts favours neither.
func ratio(a, b load) float64 {
	const turns = 9
	a.length, b.length = a.length/5, b.length/5
	ratios := make([]float64, turns)
	for i := range ratios {
		ratios[i] = a.run().rate() / b.run().rate()
	}
	slices.Sort(ratios)
	return ratios[turns/2]
}

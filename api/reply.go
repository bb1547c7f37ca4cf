package api

import (
	"strconv"
	"strings"
	"time"

	"github.com/metricache/metricache/fragment"
)

// compressAbove is about one packet; a smaller reply gains nothing.
const compressAbove = 1400

// These go into every reply as they are, so that a hit allocates less.
var (
	jsonType       = []string{"application/json"}
	acceptEncoding = []string{"Accept-Encoding"}
	acceptBoth     = []string{"Accept, Accept-Encoding"}
)

func cacheStatus(status fragment.Status) string { return "metricache; " + string(status) }

func (s *server) reply(x *exchange, answer fragment.Answer) {
	s.addUpstreamHeaders(x.w, x.r)
	header := x.w.Header()
	body := answer.Reply.Body
	if coding := negotiate(x.r.Header.Get("Accept-Encoding")); coding.compress != nil && len(body) > compressAbove {
		body = answer.Reply.Encoded(coding.name, coding.compress)
		header["Content-Encoding"] = []string{coding.name}
	}
	header["Content-Type"] = jsonType
	if x.csv {
		header["Content-Type"] = csvType
	}
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	header["Cache-Status"] = []string{cacheStatus(answer.Status)}
	header["Server-Timing"] = []string{serverTiming(answer, time.Since(x.arrived))}
	varies := acceptBoth
	if s.hasUpstream() {
		varies = acceptEncoding
	}
	if header["Vary"] == nil {
		header["Vary"] = varies
	} else {
		header["Vary"] = []string{strings.Join(header["Vary"], ", ") + ", " + varies[0]}
	}
	// A caller who reads slowly keeps nothing but this reply.
	s.admission.releaseMiss(&x.held)
	x.held.account.Keep(requestBytes(len(x.body)) + len(answer.Reply.Body))
	writeAtOnce(x.w, x.r, body)
}

func serverTiming(answer fragment.Answer, total time.Duration) string {
	text := make([]byte, 0, 96)
	add := func(name string, took time.Duration) {
		micros := took.Microseconds()
		text = append(text, name...)
		text = strconv.AppendInt(text, micros/1000, 10)
		text = append(text, '.', byte('0'+micros/100%10), byte('0'+micros/10%10), byte('0'+micros%10))
	}
	add("epoch;dur=", answer.EpochTime)
	add(", cache;dur=", answer.CacheTime)
	add(", origin;dur=", answer.OriginTime)
	add(", total;dur=", total)
	return string(text)
}

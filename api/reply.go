package api

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/metricache/metricache/fragment"
)

// encoding is a content coding that we offer, in rising order of preference.
type encoding int

const (
	plain encoding = iota
	gzipped
	zstandard
	encodings
)

var encodingNames = [encodings]string{"identity", "gzip", "zstd"}

// compressAbove is about one packet; a smaller reply gains nothing.
const compressAbove = 1400

// These go into every reply as they are, so that a hit allocates less.
var (
	jsonType       = []string{"application/json"}
	acceptEncoding = []string{"Accept-Encoding"}
)

func cacheStatus(status fragment.Status) string { return "metricache; " + string(status) }

func (s *server) reply(x *exchange, m *memo, answer fragment.Answer) {
	body, coding := answer.Body, plain
	if len(body) > compressAbove {
		coding = negotiate(x.r.Header.Get("Accept-Encoding"))
	}
	if answer.Reply == m.reply && m.bodies[coding] != nil {
		body = m.bodies[coding]
	} else {
		body = compress(body, coding)
		s.memos.keep(x.caller.Tenant, m, answer.Reply, coding, body)
	}
	header := x.w.Header()
	header["Content-Type"], header["Vary"] = jsonType, acceptEncoding
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	header["Cache-Status"] = []string{cacheStatus(answer.Status)}
	header["Server-Timing"] = []string{serverTiming(answer, time.Since(x.began))}
	if coding != plain {
		header["Content-Encoding"] = encodingNames[coding : coding+1]
	}
	// A caller who reads slowly must not hold a large reply's memory for long.
	if len(body) > smallBody {
		_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(3 * s.ReadTimeout))
	}
	writeAtOnce(x.w, x.r, body)
}

func serverTiming(answer fragment.Answer, total time.Duration) string {
	text := make([]byte, 0, 96)
	add := func(name string, took time.Duration) {
		micros := took.Microseconds()
		text = strconv.AppendInt(append(text, name...), micros/1000, 10)
		text = append(text, '.', byte('0'+micros/100%10), byte('0'+micros/10%10), byte('0'+micros%10))
	}
	add("epoch;dur=", answer.EpochTime)
	add(", cache;dur=", answer.CacheTime)
	add(", origin;dur=", answer.OriginTime)
	add(", total;dur=", total)
	return string(text)
}

// negotiate picks the coding that the caller weighs highest, and ours on a tie.
func negotiate(accept string) encoding {
	best, bestWeight := plain, 0.0
	for item := range strings.SplitSeq(accept, ",") {
		name, parameter, _ := strings.Cut(item, ";")
		weight := 1.0
		if text, ok := strings.CutPrefix(strings.ToLower(strings.TrimSpace(parameter)), "q="); ok {
			weight, _ = strconv.ParseFloat(text, 64)
		}
		for coding := range encodings {
			if strings.EqualFold(strings.TrimSpace(name), encodingNames[coding]) && weight > 0 &&
				(weight > bestWeight || weight == bestWeight && coding > best) {
				best, bestWeight = coding, weight
			}
		}
	}
	return best
}

var (
	zstdEncoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(4), zstd.WithWindowSize(1<<20))
	gzipWriters    = sync.Pool{New: func() any { w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed); return w }}
)

func compress(body []byte, coding encoding) []byte {
	switch coding {
	case zstandard:
		return zstdEncoder.EncodeAll(body, make([]byte, 0, len(body)/6))
	case gzipped:
		out := bytes.NewBuffer(make([]byte, 0, len(body)/6))
		w := gzipWriters.Get().(*gzip.Writer)
		defer gzipWriters.Put(w)
		w.Reset(out)
		_, _ = w.Write(body) // a buffer takes everything
		_ = w.Close()
		return out.Bytes()
	default:
		return body
	}
}

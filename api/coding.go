package api

import (
	"bytes"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// coding is a content coding that we offer.
type coding struct {
	name     string
	compress func(body []byte) []byte // nil leaves the body as it is
}

// codings is in rising order of our preference.
var codings = []coding{{"identity", nil}, {"gzip", compressGzip}, {"zstd", compressZstd}}

// negotiate picks the coding that the caller weighs highest, and ours on a tie.
func negotiate(accept string) coding {
	weights := make([]float64, len(codings))
	for item := range strings.SplitSeq(accept, ",") {
		name, parameter, _ := strings.Cut(item, ";")
		for i, offered := range codings {
			if strings.EqualFold(strings.TrimSpace(name), offered.name) {
				weights[i] = weightOf(parameter)
			}
		}
	}
	best := 0
	for i, weight := range weights {
		if weight > 0 && weight >= weights[best] {
			best = i
		}
	}
	return codings[best]
}

func weightOf(parameter string) float64 {
	text, given := strings.CutPrefix(strings.ToLower(strings.TrimSpace(parameter)), "q=")
	if !given {
		return 1
	}
	weight, _ := strconv.ParseFloat(text, 64)
	return weight
}

var zstdEncoder, _ = zstd.NewWriter(nil,
	zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(4), zstd.WithWindowSize(1<<20))

func compressZstd(body []byte) []byte {
	return zstdEncoder.EncodeAll(body, make([]byte, 0, len(body)/6))
}

var gzipWriters = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return w
}}

func compressGzip(body []byte) []byte {
	out := bytes.NewBuffer(make([]byte, 0, len(body)/6))
	w := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(w)
	w.Reset(out)
	_, _ = w.Write(body) // a buffer takes everything
	_ = w.Close()
	return out.Bytes()
}

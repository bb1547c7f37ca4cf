package api

import (
	"net/http"
	"slices"
	"time"
)

// writeChunk is how much of a reply a caller must take within the time limit.
const writeChunk = 1 << 20

// impatientWriter ends a reply whose caller stops reading it. That may take any time, but may not pause for longer than patience.
type impatientWriter struct {
	http.ResponseWriter
	patience time.Duration
}

func (w impatientWriter) renew() {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(w.patience))
}

func (w impatientWriter) WriteHeader(status int) {
	w.renew()
	w.ResponseWriter.WriteHeader(status)
}

func (w impatientWriter) Write(data []byte) (int, error) {
	written := 0
	for chunk := range slices.Chunk(data, writeChunk) {
		w.renew()
		n, err := w.ResponseWriter.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w impatientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// WithWriteDeadlines gives every write of a handler's a time limit.
func WithWriteDeadlines(next http.Handler, patience time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		impatient := impatientWriter{w, patience}
		next.ServeHTTP(impatient, r)
		impatient.renew() // for what net/http still has to send
	})
}

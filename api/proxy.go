package api

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

// NewProxy returns a handler that passes requests to target unchanged and streamed.
// A request's body may take any time, but may not pause for longer than patience.
func NewProxy(target *url.URL, transport http.RoundTripper, patience time.Duration, log *slog.Logger) http.Handler {
	proxy := &httputil.ReverseProxy{
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			// net/url would encode a path anew if it has a bare | or the like, and turn its %2F into a slash.
			if path, _, _ := strings.Cut(r.In.RequestURI, "?"); strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
				r.Out.URL.Opaque = strings.TrimSuffix(target.EscapedPath(), "/") + path
			}
			// These are the gateway's, and the proxy has just dropped or rewritten them.
			r.Out.Host = r.In.Host
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			for _, name := range [...]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values := r.In.Header[name]; values != nil {
					r.Out.Header[name] = values
				}
			}
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil {
				log.Error("the upstream is unreachable", "error", err, "correlation_id", r.Header.Get(correlationHeader))
			}
			errUnreachable.write(w)
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = nil // keeps net/http from guessing one that the upstream did not send
		if r.ContentLength != 0 {
			body := &impatientBody{ReadCloser: r.Body, control: http.NewResponseController(w), patience: patience}
			defer body.done.Store(true)
			r.Body = body
		}
		proxy.ServeHTTP(w, r)
	})
}

type impatientBody struct {
	io.ReadCloser
	control  *http.ResponseController
	patience time.Duration
	done     atomic.Bool // the transport may read on after the handler, whose connection it then must not touch
}

func (b *impatientBody) Read(into []byte) (int, error) {
	if b.done.Load() {
		return b.ReadCloser.Read(into)
	}
	_ = b.control.SetReadDeadline(time.Now().Add(b.patience))
	n, err := b.ReadCloser.Read(into)
	if !b.done.Load() && !errors.Is(err, os.ErrDeadlineExceeded) {
		_ = b.control.SetReadDeadline(time.Time{}) // or it would cancel the request while the upstream works
	}
	return n, err
}

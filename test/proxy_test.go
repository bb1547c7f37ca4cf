package test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/rig"
)

func TestProxyChangesNothing(t *testing.T) {
	w := newWorldOf(t, 1, 1)
	service := w.front("http://" + child.FreeAddress())
	service.on("", func(rw http.ResponseWriter, _ call, _ http.Handler) {
		rw.Header()["Content-Type"], rw.Header()["Set-Cookie"] = nil, []string{"a=1", "b=2"}
		rw.Header().Set("Content-Encoding", "gzip")
		answer(http.StatusTeapot, "\x1f\x8b not really")(rw, call{}, nil)
	})
	caching := w.serve(w.miniredis(), "--upstream-url="+service.URL)
	// Nothing else is configured, and what is could not work.
	killed := w.adopt(rig.Serve(t.Context(), binary, "--upstream-url="+service.URL, "--cache=false", "--catalog=/missing", "--redis-url=nonsense", "--clickhouse-url=%"))
	for _, c := range []struct {
		server         *server
		method, target string
	}{
		{caching, http.MethodPut, "/v1/queries/a%2Fb?x=1;y=%zz&x=2"},
		{caching, "PROPFIND", "//odd/../path"},
		{caching, http.MethodGet, resultsCall},
		{killed, http.MethodPost, resultsCall},
	} {
		reply, err := rig.Do(t.Context(), c.method, c.server.URL+c.target, []byte(" {not json"), "X-Forwarded-For", "203.0.113.9", "X-Mine", "kept")
		w.must(err)
		if reply.Status != http.StatusTeapot || string(reply.Body) != "\x1f\x8b not really" || len(reply.Header["Set-Cookie"]) != 2 ||
			reply.Header.Get("Content-Encoding") != "gzip" || reply.Header["Content-Type"] != nil || reply.Header["Cache-Status"] != nil {
			t.Errorf("%s came back as %+v", c.target, reply)
		}
		got := service.take("")[0]
		if got.Method != c.method || got.RequestURI != c.target || got.body != " {not json" || "http://"+got.Host != c.server.URL ||
			got.Header.Get("X-Forwarded-For") != "203.0.113.9" || got.Header.Get("X-Mine") != "kept" || got.Header["Accept-Encoding"] != nil {
			t.Errorf("%s arrived as %+v", c.target, got.Request)
		}
	}
}

func TestProxyKeepsThePathsBytes(t *testing.T) {
	w := newWorldOf(t, 1, 1)
	service := w.front("http://" + child.FreeAddress())
	s := w.serve(w.miniredis(), "--upstream-url="+service.URL)
	for _, path := range []string{"/v1/queries/a%2Fb|c", "/v1/%7e/{x}^%2f?q=|"} {
		s.raw("GET " + path + " HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
		if calls := service.take(""); !slices.ContainsFunc(calls, func(c call) bool { return c.RequestURI == path }) {
			t.Errorf("%s did not arrive as it was", path)
		}
	}
}

func TestProxyStreamsAndPassesOnCancellation(t *testing.T) {
	w := newWorldOf(t, 1, 1)
	const downloadMiB = 200
	cancelled := make(chan struct{})
	service := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/download" {
			for block, i := make([]byte, 1<<20), 0; i < downloadMiB; i++ {
				_, _ = rw.Write(block)
			}
			return
		}
		_, _ = io.WriteString(rw, "first line\n")
		_ = http.NewResponseController(rw).Flush()
		<-r.Context().Done()
		close(cancelled)
	}))
	defer service.Close()
	s := w.serve(w.miniredis(), "--upstream-url="+service.URL)
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	get := func(path string, read func(io.Reader)) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+path, nil)
		w.must(err)
		response, err := http.DefaultClient.Do(request)
		w.must(err)
		defer response.Body.Close()
		read(response.Body)
	}
	get("/download", func(body io.Reader) {
		if n, err := io.Copy(io.Discard, body); n != downloadMiB<<20 || !racing && s.PeakMiB() > downloadMiB/2 {
			t.Errorf("%d bytes arrived (%v), and the server held %d MiB", n, err, s.PeakMiB())
		}
	})
	get("/events", func(body io.Reader) {
		if line, err := bufio.NewReader(body).ReadString('\n'); line != "first line\n" {
			t.Errorf("got %q, %v", line, err)
		}
		hangUp()
	})
	<-cancelled
}

func TestUnreachableUpstreamIsA502Problem(t *testing.T) {
	w := newWorldOf(t, 1, 1)
	for _, flag := range []string{w.miniredis(), "--cache=false"} {
		reply := w.serve(flag, "--upstream-url=http://"+child.FreeAddress()).expect(http.StatusBadGateway, commits(1, 1, rig.Period), `"status":502`)
		if !strings.HasPrefix(reply.Header.Get("Content-Type"), "application/problem+json") {
			t.Errorf("the type is %s", reply.Header.Get("Content-Type"))
		}
	}
}

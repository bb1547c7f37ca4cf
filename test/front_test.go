package test

import (
	"bytes"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// call is a request that passed a front.
type call struct {
	*http.Request
	body string
}

// hook handles a call at a front. next passes it on.
type hook func(w http.ResponseWriter, c call, next http.Handler)

// front stands before an HTTP server, records its requests and injects faults.
type front struct {
	*httptest.Server
	mu    sync.Mutex
	calls []call
	hooks map[string]hook
}

func (w *world) front(target string) *front {
	address, err := url.Parse(target)
	w.must(err)
	proxy, f := httputil.NewSingleHostReverseProxy(address), &front{hooks: map[string]hook{}}
	proxy.ErrorLog, proxy.Transport = log.New(io.Discard, "", 0), &http.Transport{DisableCompression: true, DisableKeepAlives: true}
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		c := call{r, string(body)}
		f.mu.Lock()
		f.calls = append(f.calls, c)
		hooks := maps.Clone(f.hooks)
		f.mu.Unlock()
		for text, handle := range hooks {
			if handle != nil && c.mentions(text) {
				handle(w, c, proxy)
				return
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	w.Cleanup(func() { f.CloseClientConnections(); f.Close() })
	return f
}

// clickhouseFront returns a front for ClickHouse, and the flag that sends a server through it.
func (w *world) clickhouseFront() (*front, string) {
	f := w.front("http://" + clickhouse.HTTP)
	return f, "--clickhouse-url=" + f.URL + "/" + w.database
}

// Texts that tell the calls at a front apart.
const (
	dataQuery   = "metric_date) BETWEEN"
	epochQuery  = "total_rows"
	resultsCall = "/v1/metric-results"
	listingCall = "/v1/metric-definitions"
)

func (c call) mentions(text string) bool { return c.URL.Path == text || strings.Contains(c.body, text) }

// on handles the calls that mention text. A nil hook passes them on again.
func (f *front) on(text string, handle hook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hooks[text] = handle
}

// take returns the calls since the last take that mention text.
func (f *front) take(text string) []call {
	f.mu.Lock()
	defer f.mu.Unlock()
	calls := slices.DeleteFunc(f.calls, func(c call) bool { return !c.mentions(text) })
	f.calls = nil
	return calls
}

// stall holds the calls that mention text until release. arrived gets a value for each.
func (f *front) stall(text string) (arrived chan struct{}, release func()) {
	arrived, released := make(chan struct{}, 1024), make(chan struct{})
	f.on(text, func(w http.ResponseWriter, c call, next http.Handler) {
		arrived <- struct{}{}
		select {
		case <-released:
			next.ServeHTTP(w, c.Request)
		case <-c.Context().Done():
		}
	})
	return arrived, sync.OnceFunc(func() { f.on(text, nil); close(released) })
}

func answer(status int, body string) hook {
	return func(w http.ResponseWriter, _ call, _ http.Handler) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// rewrite passes a call on and edits the reply's body.
func rewrite(edit func(c call, body string) string) hook {
	return func(w http.ResponseWriter, c call, next http.Handler) {
		recorder := httptest.NewRecorder()
		next.ServeHTTP(recorder, c.Request)
		w.Header().Set("Content-Type", recorder.Header().Get("Content-Type"))
		answer(recorder.Code, edit(c, recorder.Body.String()))(w, c, nil)
	}
}

func replace(oldNew ...string) hook {
	return rewrite(func(_ call, body string) string { return strings.NewReplacer(oldNew...).Replace(body) })
}

// link is a TCP proxy that can be slowed or cut.
type link struct {
	net.Listener
	address string
	delay   atomic.Int64 // nanoseconds for each read from the server
	cut     atomic.Bool
}

func (w *world) link(target string) *link {
	l, err := newLink(target)
	w.must(err)
	w.Cleanup(func() { _ = l.Close() })
	return l
}

func newLink(target string) (*link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &link{Listener: listener, address: listener.Addr().String()}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go l.relay(client, target)
		}
	}()
	return l, nil
}

// relay never resets the server's connection: it reads to its end.
func (l *link) relay(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	pump := func(to, from net.Conn) {
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if from == server {
				time.Sleep(time.Duration(l.delay.Load()))
			}
			if err != nil || l.cut.Load() {
				_ = to.(interface{ CloseWrite() error }).CloseWrite()
				return
			}
			_, _ = to.Write(buffer[:n])
		}
	}
	go pump(server, client)
	pump(client, server)
	_, _ = io.Copy(io.Discard, server)
}

package api

import (
	"context"
	"net"
	"net/http"
	"sync"
)

// net/http sends a reply above 4 KiB in two writes, and the second costs a hit
// a fifth of its time. A corkedConn lets a handler gather them into one.
type corkedConn struct {
	*net.TCPConn
	held *[]byte // while corked; only the handler's goroutine writes then
}

type corkedListener struct{ *net.TCPListener }

type connKey struct{}

// Serve is server.Serve, on connections that send a reply in one write.
func Serve(server *http.Server, listener *net.TCPListener) error {
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	return server.Serve(corkedListener{listener})
}

func (l corkedListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return &corkedConn{TCPConn: conn}, nil
}

func (c *corkedConn) Write(data []byte) (int, error) {
	if c.held == nil {
		return c.TCPConn.Write(data)
	}
	*c.held = append(*c.held, data...)
	return len(data), nil
}

var corkBuffers = sync.Pool{New: func() any { return new([]byte) }}

// writeAtOnce sends a reply's head and body. A caller who left needs no reply, so errors do not matter.
func writeAtOnce(w http.ResponseWriter, r *http.Request, body []byte) {
	conn, ok := r.Context().Value(connKey{}).(*corkedConn)
	if !ok || len(body) > smallBody {
		_, _ = w.Write(body)
		return
	}
	held := corkBuffers.Get().(*[]byte)
	defer corkBuffers.Put(held)
	*held = (*held)[:0]
	conn.held = held
	_, _ = w.Write(body) // this sets the deadline of the write below too
	_ = http.NewResponseController(w).Flush()
	conn.held = nil
	if _, err := conn.Write(*held); err != nil { // net/http does not know of it, and would go on to the next request
		_ = conn.Close()
	}
}

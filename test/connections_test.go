package test

import (
	"bytes"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/metricache/metricache/internal/dev/rig"
)

func TestCutResultIsNeitherServedNorStored(t *testing.T) {
	w := newWorldOf(t, 12, 62)
	front, flag := w.clickhouseFront()
	// Small blocks give a cut many places at which it leaves nothing half read.
	s := w.serve(w.miniredis(), "--memory=0", flag+"?max_block_size=2")
	request := commits(1, 5, rig.Period)
	want := s.truth(request).Body
	var length, keep atomic.Int64
	cut := rewrite(func(_ call, body string) string {
		length.Store(int64(len(body)))
		return body[:min(keep.Load(), int64(len(body)))]
	})
	front.on(dataQuery, cut)
	for ; keep.Load() == 0 || keep.Load() < length.Load(); keep.Add(1 + length.Load()/150) {
		if reply := s.try(request); reply.Status == http.StatusOK {
			t.Fatalf("%d of %d bytes passed for a result: %s", keep.Load(), length.Load(), reply.Body)
		}
	}
	front.on(dataQuery, nil)

	s = w.serve("--redis-url=memory", flag)
	s.awaitHit(request)
	w.sql(insertCommits("code_observations", 1, "2026-09-10", 7))
	keep.Store(0)
	front.on(epochQuery, cut)
	if reply := s.ask(bypass+"epoch_unavailable", request); bytes.Equal(reply.Body, want) {
		t.Error("the write did not show")
	}
}

// forgetful relays connections. After forget, it resets each that it has on its next use, as a firewall does.
type forgetful struct {
	address string
	era     atomic.Int32
}

func (w *world) forgetful(target string) *forgetful {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	w.Cleanup(func() { _ = listener.Close() })
	f := &forgetful{address: listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go new(link).relay(forgotten{client, f, f.era.Load()}, target)
		}
	}()
	return f
}

type forgotten struct {
	net.Conn
	by  *forgetful
	era int32
}

func (c forgotten) CloseWrite() error { return c.Close() }

func (c forgotten) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if c.era == c.by.era.Load() {
		return n, err
	}
	_ = c.Conn.(*net.TCPConn).SetLinger(0)
	_ = c.Close()
	return 0, net.ErrClosed
}

func TestDeadIdleConnectionsFailNoRequest(t *testing.T) {
	w := newWorldOf(t, 12, 62)
	for scheme, target := range map[string]string{"clickhouse": clickhouse.Native, "http": clickhouse.HTTP} {
		firewall := w.forgetful(target)
		s := w.serve("--clickhouse-url=" + scheme + "://" + firewall.address + "/" + w.database)
		var together sync.WaitGroup
		for person := 1; person <= 8; person++ {
			together.Go(func() { s.try(commits(person, person, rig.Peer)) })
		}
		together.Wait()
		firewall.era.Add(1)
		for person := 1; person <= 8; person++ {
			s.correct(commits(person, person, rig.Period))
		}
	}
}

package test

import (
	"net"
	"os"
	"sync/atomic"
	"testing"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/sample"
)

// startClickHouse starts a server for one test alone. It is behind a link, since the embedded engine aborts when a connection is reset.
func startClickHouse(t *testing.T, setup embedded.Setup) *embedded.ClickHouse {
	server, err := setup.Start(t.Context(), os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	if setup.Native == "" {
		server.Native = (&world{T: t}).link(server.Native).address
	}
	return server
}

// layout returns the configuration of a cluster of two servers.
type layout func(first, second string) string

func asReplicas(first, second string) string { return embedded.Cluster([]string{first, second}) }

func asShards(first, second string) string {
	return embedded.Cluster([]string{first}, []string{second})
}

// startPair starts the two servers of a cluster, and names their links in it.
func startPair(t *testing.T, setup embedded.Setup, cluster layout) []*embedded.ClickHouse {
	w := &world{T: t}
	addresses := []string{child.FreeAddress(), child.FreeAddress()}
	shields := []string{w.link(addresses[0]).address, w.link(addresses[1]).address}
	setup.Config += cluster(shields[0], shields[1])
	servers := make([]*embedded.ClickHouse, len(addresses))
	for i := range servers {
		setup.Native = addresses[i]
		servers[i] = startClickHouse(t, setup)
		servers[i].Native = shields[i]
	}
	return servers
}

// worldsOn returns a world on each server, all with the same rows.
func worldsOn(t *testing.T, people int, servers ...*embedded.ClickHouse) []*world {
	var worlds []*world
	for _, server := range servers {
		w := &world{T: t, own: server, database: "sample", catalog: catalogFile}
		w.must(sample.Load(t.Context(), server, w.database, people, 75, lastDay))
		worlds = append(worlds, w)
	}
	return worlds
}

// balancer returns an address whose connections go to the targets in turn.
func (w *world) balancer(targets ...string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	w.Cleanup(func() { _ = listener.Close() })
	var turn atomic.Int32
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go new(link).relay(client, targets[int(turn.Add(1))%len(targets)])
		}
	}()
	return listener.Addr().String()
}

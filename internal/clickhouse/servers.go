package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse/quote"
)

// servers is those of one cluster or, without a name, whichever one our address reaches.
type servers struct {
	cluster   string
	addresses []string
	pools     []*pool
	// shards has the indexes of each shard's replicas.
	shards [][]int
	// local says that the server which named them is one of them.
	local bool

	// relayed says that they last answered through the server at our address, and not each on its own port.
	relayed atomic.Bool

	// failure is set from when they have failed to answer until a probe gets through. Meanwhile nobody waits for them.
	failure atomic.Pointer[error]
	probing atomic.Bool
}

var ownAddress = &servers{}

// probeRest is the least time between two probes.
const probeRest = time.Second

// relayedSQL needs a grant that lets the user query any host, so it is only for servers that we cannot reach.
const relayedSQL = "SELECT *, toUInt32(shardNum()) FROM clusterAllReplicas(%s, view(\n%s\n))"

// collectEach runs a query on each server, and returns each one's rows.
func collectEach[T any](ctx context.Context, c *Client, s *servers, q Query, fields func(*T) Row) ([][]T, error) {
	if s == ownAddress {
		rows, err := collect(ctx, c, q, fields)
		return [][]T{rows}, err
	}
	if failure := s.failure.Load(); failure != nil {
		s.probe(c)
		return nil, *failure
	}
	all, err := collectEitherWay(ctx, c, s, q, fields)
	if isUnreachable(err) && !errors.Is(ctx.Err(), context.Canceled) {
		s.failure.Store(&err)
	}
	return all, err
}

func isUnreachable(err error) bool { return err != nil && (!isFromServer(err) || IsBadLogin(err)) }

// probe finds out in the background whether the servers answer again.
func (s *servers) probe(c *Client) {
	if s.probing.Swap(true) {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), epoch.ReadTimeout)
		defer cancel()
		_, err := collectEitherWay(ctx, c, s, Query{Purpose: "clusters", SQL: clockSQL}, func(now *int64) Row { return Row{now} })
		if err == nil {
			s.failure.Store(nil)
		}
		time.AfterFunc(probeRest, func() { s.probing.Store(false) })
	}()
}

// collectEitherWay starts with the way that worked last. If both fail, it returns the error of the direct one.
func collectEitherWay[T any](ctx context.Context, c *Client, s *servers, q Query, fields func(*T) Row) ([][]T, error) {
	wasRelayed := s.relayed.Load()
	if wasRelayed {
		if all, err := collectRelayed(ctx, c, s, q, fields); err == nil {
			return all, nil
		}
	}
	all, err := collectDirectly(ctx, c, s, q, fields)
	s.relayed.Store(false)
	if wasRelayed || !isUnreachable(err) {
		return all, err
	}
	all, relayErr := collectRelayed(ctx, c, s, q, fields)
	if relayErr != nil {
		return nil, err
	}
	s.relayed.Store(true)
	return all, nil
}

func collectDirectly[T any](ctx context.Context, c *Client, s *servers, q Query, fields func(*T) Row) ([][]T, error) {
	all := make([][]T, len(s.pools))
	var queries errgroup.Group
	for i, p := range s.pools {
		queries.Go(func() (err error) {
			peer := *c
			peer.pool = p
			all[i], err = collect(ctx, &peer, q, fields)
			if err != nil {
				return &serverError{address: s.addresses[i], cause: err}
			}
			return nil
		})
	}
	return all, queries.Wait()
}

// serverError is the failure of one server of a cluster.
type serverError struct {
	address string
	cause   error
}

func (e *serverError) Error() string { return e.address + ": " + e.cause.Error() }

func (e *serverError) Unwrap() error { return e.cause }

func collectRelayed[T any](ctx context.Context, c *Client, s *servers, q Query, fields func(*T) Row) ([][]T, error) {
	all := make([][]T, len(s.pools))
	var current T
	var number uint32
	q.SQL = fmt.Sprintf(relayedSQL, quote.Text(s.cluster), q.SQL)
	err := c.Read(ctx, q, append(fields(&current), &number), func() error {
		if number < 1 || int(number) > len(all) {
			return ownError("cluster " + s.cluster + " has changed")
		}
		all[number-1] = append(all[number-1], current)
		return nil
	})
	return all, err
}

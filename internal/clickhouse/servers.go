package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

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

	mu      sync.Mutex
	failure error // of the last try, which stands until retryAt
	retryAt time.Time
}

var ownAddress = &servers{}

// After they have failed to answer, servers are left alone for this long, or ten times as long as that took.
const serversRest = time.Second

// relayedSQL needs a grant that lets the user query any host, so it is only for servers that we cannot reach.
const relayedSQL = "SELECT *, toUInt32(shardNum()) FROM clusterAllReplicas(%s, view(\n%s\n))"

// collectEach runs a query on each server, and returns each one's rows.
func collectEach[T any](ctx context.Context, c *Client, s *servers, q Query, fields func(*T) Row) ([][]T, error) {
	if s == ownAddress {
		rows, err := collect(ctx, c, q, fields)
		return [][]T{rows}, err
	}
	var all [][]T
	direct := func() (err error) {
		all, err = collectDirectly(ctx, c, s, q, fields)
		return err
	}
	relayed := func() (err error) {
		all, err = collectRelayed(ctx, c, s, q, fields)
		return err
	}
	err := s.try(ctx, direct, relayed)
	return all, err
}

// try starts with the way that worked last. If both fail, it returns the error of the direct one.
func (s *servers) try(ctx context.Context, direct, relayed func() error) error {
	if err := s.recentFailure(); err != nil {
		return err
	}
	began := time.Now()
	wasRelayed := s.relayed.Load()
	if wasRelayed && relayed() == nil {
		return nil
	}
	err := direct()
	unreachable := err != nil && (!isFromServer(err) || IsBadLogin(err))
	if unreachable && !wasRelayed && relayed() == nil {
		s.relayed.Store(true)
		return nil
	}
	s.relayed.Store(false)
	if unreachable && !errors.Is(ctx.Err(), context.Canceled) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failure = err
		s.retryAt = time.Now().Add(max(serversRest, 10*time.Since(began)))
	}
	return err
}

func (s *servers) recentFailure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.retryAt) {
		return s.failure
	}
	return nil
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
			return fmt.Errorf("cluster %s has changed", s.cluster)
		}
		all[number-1] = append(all[number-1], current)
		return nil
	})
	return all, err
}

package upstream

import (
	"cmp"
	"context"
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/metricache/metricache/internal/flow"
)

const restartPoll = 250 * time.Millisecond

// WatchRestarts calls restarted whenever the service listens again after it had stopped to, until ctx
// ends. No route says which release it is, so one that has restarted may be another.
//
// It is not called when the service stops: that is how every pod ends, and other replicas are unaffected.
func (c *Client) WatchRestarts(ctx context.Context, restarted func()) {
	target := c.options.URL
	address := net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), target.Scheme))
	dialer := net.Dialer{Timeout: time.Second}
	watchRestarts(ctx, restarted, func() error {
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err == nil {
			_ = conn.Close()
		}
		return err
	})
}

func watchRestarts(ctx context.Context, restarted func(), dial func() error) {
	var everUp, stopped bool
	for ; ctx.Err() == nil; flow.Sleep(ctx, restartPoll) {
		if err := dial(); err != nil {
			stopped = stopped || everUp && errors.Is(err, syscall.ECONNREFUSED)
			continue
		}
		if stopped {
			restarted()
		}
		everUp = true
		stopped = false
	}
}

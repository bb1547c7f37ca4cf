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
	var everUp, stopped bool
	for ; ctx.Err() == nil; flow.Sleep(ctx, restartPoll) {
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil {
			stopped = stopped || everUp && errors.Is(err, syscall.ECONNREFUSED)
			continue
		}
		_ = conn.Close()
		if stopped {
			restarted()
		}
		everUp = true
		stopped = false
	}
}

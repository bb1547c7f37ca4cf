package upstream

import (
	"context"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
)

func TestOnlyListeningAgainAfterARefusalIsARestart(t *testing.T) {
	refused, slow := error(syscall.ECONNREFUSED), os.ErrDeadlineExceeded
	for name, c := range map[string]struct {
		dials    []error
		restarts int
	}{
		"it starts after us": {[]error{refused, refused, nil, nil}, 0},
		"it is busy":         {[]error{nil, slow, nil}, 0},
		"its pod ends":       {[]error{nil, refused, refused}, 0},
		"it restarts twice":  {[]error{nil, refused, slow, nil, nil, refused, nil}, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			restarts, dials := 0, 0
			watchRestarts(ctx, func() { restarts++ }, func() error {
				dials++
				if dials == len(c.dials) {
					stop()
				}
				return c.dials[dials-1]
			})
			if restarts != c.restarts {
				t.Errorf("%s: %d restarts", name, restarts)
			}
		})
	}
}

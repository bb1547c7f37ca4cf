package flow

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"
)

// restartAfter is the pause before a loop that panicked runs again.
const restartAfter = time.Second

// Group runs a process's background loops, so that shutdown can wait for all of them.
type Group struct {
	ctx     context.Context
	stop    context.CancelFunc
	log     *slog.Logger
	running sync.WaitGroup
}

// NewGroup returns a Group with no loops.
func NewGroup(log *slog.Logger) *Group {
	ctx, stop := context.WithCancel(context.Background())
	return &Group{ctx: ctx, stop: stop, log: log}
}

// Go starts a loop, which must return when its context ends. A loop that panics is logged and started again.
func (g *Group) Go(name string, loop func(context.Context)) {
	g.running.Go(func() {
		for g.ctx.Err() == nil {
			err := Protect(func() error {
				loop(g.ctx)
				return nil
			})
			if err == nil {
				return
			}
			g.log.Error("a background loop failed and is started again", "loop", name, "error", err)
			Sleep(g.ctx, restartAfter)
		}
	})
}

// Close ends the loops and waits for them until ctx ends.
func (g *Group) Close(ctx context.Context) error {
	g.stop()
	ended := make(chan struct{})
	go func() {
		g.running.Wait()
		close(ended)
	}()
	return Wait(ctx, ended)
}

// Protect calls work and turns its panic into an error.
func Protect(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}

// Sleep returns after so long, or when ctx ends.
func Sleep(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}

// Wait returns nil when done is closed, or the reason that ctx ended first.
func Wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

package api

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/metricache/metricache/internal/flow"
)

func TestMissesWaitTheirTurnAndTooManyWaitersAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAdmission(Options{MaxRequests: 1, MaxWaiting: 1, Memory: flow.NewMemory(1<<20, 1<<20)})
		first, second, third, hit := a.open("a"), a.open("a"), a.open("a"), a.open("a")
		if err := a.admitMiss(t.Context(), &first); err != nil {
			t.Fatal(err)
		}
		admitted := make(chan error, 1)
		go func() { admitted <- a.admitMiss(t.Context(), &second) }()
		synctest.Wait()
		if _, refused := errors.AsType[busy](a.admitMiss(t.Context(), &third)); !refused || len(admitted) > 0 {
			t.Fatal("the limit or the queue was passed")
		}
		if err := a.charge(t.Context(), &hit, flow.Replying, 1000); err != nil {
			t.Errorf("a hit got %v", err)
		}
		a.release(&first)
		if err := <-admitted; err != nil {
			t.Error(err)
		}
	})
}

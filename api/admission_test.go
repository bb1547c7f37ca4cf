package api

import (
	"errors"
	"testing"
	"testing/synctest"
)

func TestLargeRepliesWaitForMemoryAndTooManyWaitersAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAdmission(Options{MaxRequests: 4, MaxWaiting: 1, ReplyBytes: 3 * smallReply})
		var first, second, third, small permits
		if err := a.reserve(t.Context(), &first, 100*smallReply); err != nil {
			t.Fatalf("a reply above the whole budget must run alone, but got %v", err)
		}
		admitted := make(chan error, 1)
		go func() { admitted <- a.reserve(t.Context(), &second, 2*smallReply) }()
		synctest.Wait()
		if _, refused := errors.AsType[busy](a.reserve(t.Context(), &third, 2*smallReply)); !refused || len(admitted) > 0 {
			t.Fatal("the budget or the queue was passed")
		}
		if err := a.reserve(t.Context(), &small, smallReply); err != nil {
			t.Errorf("a small reply got %v", err)
		}
		a.release(&first)
		if err := <-admitted; err != nil {
			t.Error(err)
		}
	})
}

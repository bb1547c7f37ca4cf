package flow

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
)

func TestFreeSlotGoesToTheTenantThatHoldsFewest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		fair, granted := NewFair(4), make(chan string, 10)
		for _, tenant := range []string{"a", "a", "a", "a", "a", "b", "b", "c"} {
			go func() {
				if fair.Acquire(ctx, tenant) == nil {
					granted <- tenant
				}
			}()
			synctest.Wait()
		}
		for range 2 {
			fair.Release("a")
			synctest.Wait()
		}
		cancel()
		synctest.Wait()
		close(granted)
		var order []string
		for tenant := range granted {
			order = append(order, tenant)
		}
		if !slices.Equal(order, []string{"a", "a", "a", "b", "c", "a"}) {
			t.Errorf("slots went to %v", order)
		}
		for _, tenant := range order[2:] {
			fair.Release(tenant)
		}
		if !fair.Idle() {
			t.Error("a caller who gave up still holds a slot")
		}
	})
}

package flow

import (
	"errors"
	"testing"
	"testing/synctest"
)

const mebibyte = 1 << 20

func expectCharge(t *testing.T, want error, a *Account, use Use, bytes int) {
	t.Helper()
	if err := a.Charge(use, bytes); !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestNoTenantAndNoUseTakesAllMemory(t *testing.T) {
	m := NewMemory(8*mebibyte, 20*mebibyte)
	expectCharge(t, nil, m.Open("a"), Loading, 3*mebibyte)
	overdrawn := m.Open("a")
	expectCharge(t, nil, overdrawn, Loading, 15*mebibyte)
	expectCharge(t, ErrTooLarge, overdrawn, Loading, 6*mebibyte)
	expectCharge(t, ErrCrowded, m.Open("a"), Loading, mebibyte)
	expectCharge(t, nil, m.Open("a"), Replying, mebibyte)
	expectCharge(t, ErrCrowded, m.Open("a"), Replying, mebibyte)
	expectCharge(t, ErrCrowded, m.Open("a"), Loading, SmallBytes)
	expectCharge(t, nil, m.Open("a"), Receiving, SmallBytes)
	expectCharge(t, nil, m.Open("b"), Loading, mebibyte)
	if want := 20*mebibyte + SmallBytes; m.Used() != want {
		t.Errorf("%d bytes are used, want %d", m.Used(), want)
	}
}

func TestWaiterGetsTheOverdraftOnceItsLastHolderHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMemory(8*mebibyte, 20*mebibyte)
		first, second := m.Open("a"), m.Open("a")
		expectCharge(t, nil, first, Loading, 10*mebibyte)
		first.Hold()
		admitted := make(chan error, 1)
		go func() { admitted <- second.Await(t.Context(), Loading, 10*mebibyte) }()
		first.Release()
		synctest.Wait()
		if len(admitted) > 0 {
			t.Fatal("two had the overdraft")
		}
		first.Release()
		if err := <-admitted; err != nil {
			t.Fatal(err)
		}
		second.Release()
		if m.Used() != 0 || len(m.byTenant) != 0 {
			t.Errorf("%d bytes were never given back", m.Used())
		}
	})
}

func TestManySmallMissesLeaveRoomForAHit(t *testing.T) {
	m := NewMemory(8*mebibyte, 20*mebibyte)
	for m.Open("a").Charge(Loading, 1000) == nil {
		continue
	}
	hit := m.Open("a")
	expectCharge(t, nil, hit, Receiving, 40_000)
	expectCharge(t, nil, hit, Replying, 100_000)
}

func TestSlowReaderGivesTheOverdraftBackIfItsReplyFitsThePool(t *testing.T) {
	m := NewMemory(8*mebibyte, 20*mebibyte)
	slow := m.Open("a")
	expectCharge(t, nil, slow, Loading, 10*mebibyte)
	slow.Keep(2 * mebibyte)
	expectCharge(t, nil, m.Open("b"), Loading, 10*mebibyte)
	if m.Used() != 12*mebibyte {
		t.Errorf("%d bytes are used", m.Used())
	}
}

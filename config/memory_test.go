package config

import "testing"

func TestBudgetFitsItsContainer(t *testing.T) {
	for _, c := range []struct{ memory, limit, kept int }{{128, 512, 128}, {128, 256, 64}, {1024, 512, 320}, {128, 128, 32}, {128, 8192, 128}} {
		b := (&Config{Memory: Bytes(c.memory * mebibyte)}).budgetWithin(c.limit * mebibyte)
		all := b.Entries + b.Replies + b.Work + b.Overdraft + b.Builds
		if b.Entries+b.Replies != c.kept*mebibyte || all > b.Ceiling || b.Ceiling >= c.limit*mebibyte || b.Calm > b.Ceiling {
			t.Errorf("--memory %d MiB in %d MiB gives %+v", c.memory, c.limit, b)
		}
	}
}

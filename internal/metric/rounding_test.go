package metric

import "testing"

func TestRoundForRanking(t *testing.T) {
	cases := []struct{ x, want float64 }{
		{0, 0},
		{0.30000000000000004, 0.3},
		{1.234567890126, 1.23456789013},
		{-1.234567890124, -1.23456789012},
		{0.001234567890126, 0.00123456789013},
		{1234567890123.4, 1234567890123},
		{1e15 + 1, 1e15 + 1},
		{1e308, 1e308},
		{5e-324, 0},
	}
	for _, c := range cases {
		if got := RoundForRanking(c.x); got != c.want {
			t.Errorf("RoundForRanking(%v) = %v, want %v", c.x, got, c.want)
		}
	}
}

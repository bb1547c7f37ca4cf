package metric

import "math"

// The last digits of a sum depend on the order in which ClickHouse happened to
// add. So that they break no tie, every ranking compares rounded values:
//
//	decimals = RankingDigits - 1 - floor(log10(|x|)), kept from 0 to MaxRankingDecimals
//	rounded  = round(x × 10^decimals) / 10^decimals
//
// Digits before the point are never dropped, so whole numbers keep their order.
// A top view applies the rule with RoundForRanking, and a group limit applies it in SQL.
const (
	// RankingDigits is how many significant digits of a fraction count in a ranking.
	RankingDigits = 12
	// MaxRankingDecimals keeps 10^decimals finite for zero and for tiny values.
	MaxRankingDecimals = 300
)

// RoundForRanking returns the value by which a finite x is ranked. Replies show x itself.
func RoundForRanking(x float64) float64 {
	magnitude := math.Floor(math.Log10(math.Abs(x)))
	decimals := min(MaxRankingDecimals, max(0, RankingDigits-1-magnitude))
	scale := math.Pow10(int(decimals))
	return math.Round(x*scale) / scale
}

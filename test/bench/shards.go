package main

import (
	"fmt"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/embedded"
)

// measureShards times a miss and a hit on one server, and then with the same rows dealt out to two.
func (b *bench) measureShards() {
	aloneMisses, aloneHits := b.timeOneClient("one server")

	addresses := []string{child.FreeAddress(), child.FreeAddress()}
	var shards []*embedded.ClickHouse
	for _, address := range addresses {
		shard := b.startWarehouse(embedded.Setup{Native: address, Config: embedded.Cluster(addresses[:1], addresses[1:])})
		defer shard.Close()
		shards = append(shards, shard)
	}
	check(embedded.Distribute(b.ctx, *database, shards...))
	// The table's counts of queries and rows are then the first shard's.
	alone := b.clickhouse
	defer func() { b.clickhouse = alone }()
	b.clickhouse = shards[0]
	misses, hits := b.timeOneClient("two shards")
	fmt.Printf("\nOn two shards the median miss takes %.2f× as long as on one server, and the median hit %.2f×.\n",
		misses.millis(0.5)/aloneMisses.millis(0.5), hits.millis(0.5)/aloneHits.millis(0.5))
}

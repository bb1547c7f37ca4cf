package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

func TestOnlyTheMissingPeopleAreComputed(t *testing.T) {
	w := newWorld(t)
	front, flag := w.clickhouseFront()
	s := w.serve(w.miniredis(), flag)
	s.ask(miss, commits(1, 38, rig.Period))
	front.take("")
	s.ask(partial, commits(1, 40, rig.Period))
	queries := front.take(dataQuery)
	if len(queries) != 1 || strings.Count(queries[0].URL.RawQuery, "5a3b1e00") != 2 || !strings.Contains(queries[0].URL.RawQuery, sample.Person(40)) {
		t.Fatalf("want one query for people 39 and 40, got %v", queries)
	}
	s.ask(hit, commits(20, 40, rig.Period))
	s.with("Cache-Control", "no-cache").ask("fwd=request", commits(20, 40, rig.Period))
}

func TestNoValueAndNoPeerRowAreCached(t *testing.T) {
	w := newWorld(t)
	s := w.serve(w.miniredis(), "--memory=0") // so that they come from Redis, as fragments
	for i, request := range [][]byte{commits(6, 6, rig.Period), commits(3, 3, rig.Peer)} {
		s.ask(miss, request)
		s.awaitWrites(i + 1)
		w.contains(string(s.ask(hit, request).Body), []string{`"value":null`, `"values":[]`}[i])
	}
}

func TestGroupLimitedSeriesFollowsBothMetricsTables(t *testing.T) {
	w := newWorld(t)
	w.editCatalog("dimensions: [channel]", "dimensions: [channel, repository]")
	s := w.serve(w.miniredis())
	top := `{"view":"timeseries","dimensions":["repository"],"group_limit":{"count":2,"rank_by_metric":"support.tickets","include_remainder":true}}`
	s.ask(miss, commits(1, 2, top))
	before := s.ask(hit, commits(1, 2, top))
	s.ask(miss, commits(1, 1, top))
	w.sql("INSERT INTO support_observations SELECT * REPLACE ('support' AS source_key, 'tickets_closed' AS measure_key) FROM code_observations")
	if after := s.ask(miss, commits(1, 2, top)); string(after.Body) == string(before.Body) {
		t.Error("the ranking did not change, so this proves nothing")
	}
}

func TestSecondProcessHitsButOtherWarehouseDoesNot(t *testing.T) {
	w := newWorld(t)
	redis := w.miniredis()
	request := commits(1, 5, rig.Period, rig.Peer, weekly, byRepository)
	first := w.serve(redis)
	first.ask(miss, request)
	first.awaitWrites(1)
	w.serve(redis, "--clickhouse-url=http://"+clickhouse.HTTP+"/"+w.database).ask(hit, request)

	// The same names and the same rows, on another server.
	other := &world{T: t, database: w.database + "_aside", catalog: w.catalog}
	other.must(sample.Load(t.Context(), clickhouse, other.database, 60, 75, lastDay))
	other.sql("DROP DATABASE "+w.database+" SYNC", "RENAME DATABASE "+other.database+" TO "+w.database)
	w.serve(redis).ask(miss, request)
}

func TestChangedDefinitionOrSettingLandsOnANewKey(t *testing.T) {
	w := newWorld(t)
	redis, request := w.miniredis(), rig.Request(sample.People(1, 2), september, rig.Metric("support.reply_seconds", rig.Peer))
	first := w.serve(redis)
	first.ask(miss, request)
	first.awaitWrites(1)
	for _, flag := range []string{"--tenant-scope=false", "--upstream-revision=2"} {
		if got := w.serve(redis, flag).expect(http.StatusOK, request).Cache(); got != miss {
			t.Errorf("with %s: %s", flag, got)
		}
	}
	changed := w.in(t)
	changed.editCatalog("multiplier: 60", "multiplier: 61")
	changed.serve(redis).ask(miss, request)
}

func TestCachingOff(t *testing.T) {
	w := newWorld(t)
	redis := miniredis.RunT(t)
	for _, flag := range []string{"--redis-url=", "--ttl=0", "--cache=false"} {
		s := w.serve("--redis-url=redis://"+redis.Addr(), flag)
		s.ask(bypass+"disabled", commits(1, 2, rig.Period))
		s.ask(bypass+"disabled", commits(1, 2, rig.Period))
		if readings := s.count("metricache_epoch_read_duration_seconds_count"); readings > 0 {
			t.Errorf("%s made %d readings of epochs", flag, readings)
		}
	}
	if redis.CommandCount() > 0 {
		t.Errorf("%d Redis commands", redis.CommandCount())
	}
	s := w.serve("--redis-url=memory")
	s.ask(miss, commits(1, 2, rig.Period))
	s.ask(hit, commits(1, 2, rig.Period))
}

func TestKeysAndTheirBounds(t *testing.T) {
	w := newWorld(t)
	redis := miniredis.RunT(t)
	s := w.serve("--redis-url=redis://"+redis.Addr(), "--memory=0", "--redis-entry-bytes=2KiB")
	var everything []string
	for _, key := range []string{"commits", "lines_added", "reviews", "review_rate", "review_hours", "repositories"} {
		everything = append(everything, rig.Metric("code."+key, rig.Period, rig.Peer))
	}
	s.ask(bypass+"too_many_keys", rig.Request(sample.People(1, 834), september, everything...))
	if reads := s.count("metricache_redis_duration_seconds_count", `"read"`); reads > 0 || len(redis.Keys()) > 0 {
		t.Errorf("a request of 10,008 keys made %d reads and left %d keys", reads, len(redis.Keys()))
	}

	s.ask(miss, commits(1, 20, rig.Period, weekly))
	s.awaitWrites(1)
	s.ask(partial, commits(1, 20, rig.Period, weekly)) // the timeseries is above the entry cap
	fragments := 0
	for _, key := range redis.Keys() {
		if !strings.HasPrefix(key, "metricache:") || redis.Exists(key) && redis.TTL(key) <= 0 && !strings.Contains(key, "lease") {
			t.Errorf("key %s is outside our prefix or never expires", key)
		}
		if strings.HasPrefix(key, "metricache:v3:"+sample.Tenant) && strings.Contains(key, ":5a3b1e00") {
			fragments++
		}
	}
	if fragments != 20 {
		t.Errorf("%d keys name the tenant and a person, want 20: %v", fragments, redis.Keys())
	}
}

func TestDamagedValuesAreMisses(t *testing.T) {
	w := newWorld(t)
	redis := miniredis.RunT(t)
	s := w.serve("--redis-url=redis://"+redis.Addr(), "--memory=0")
	request := commits(1, 10, rig.Period, weekly)
	s.ask(miss, request)
	damages := []func(value, neighbour string) string{
		func(string, string) string { return "" },
		func(string, string) string { return `{"entity_id":"x","value":1}` },
		func(value, _ string) string { return value[:len(value)-2] },
		func(value, _ string) string { return fmt.Sprintf("%s%c%s", value[:20], value[20]&0x7f^1, value[21:]) },
		func(_, neighbour string) string { return neighbour },
	}
	for i, damage := range damages {
		s.awaitWrites(i + 1)
		var keys, values []string
		for _, key := range redis.Keys() {
			if value, err := redis.Get(key); err == nil && !strings.Contains(key, "lease") {
				keys, values = append(keys, key), append(values, value)
			}
		}
		for j, key := range keys {
			w.must(redis.Set(key, damage(values[j], values[(j+1)%len(values)])))
		}
		s.ask(miss, request)
	}
	s.awaitHit(request)
}

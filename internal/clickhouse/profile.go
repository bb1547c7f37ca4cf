package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse/quote"
)

// ProfileError says that the ClickHouse user's settings keep a statement from being run, or from being right.
// Its text names settings and nothing else, so a caller may see it.
type ProfileError struct{ Text string }

func (e *ProfileError) Error() string { return e.Text }

// profile is the user's settings and their constraints. It never changes.
type profile struct {
	readAt   time.Time
	settings map[string]setting // those that we send, and those that are changed
	// pins is what every reading sends, so that the profile has no say in its result.
	pins clickhouse.Settings
	// problem is set if a harmful setting cannot be overridden.
	problem *ProfileError
	// digest names the changed settings that could shape the results of another program with this user.
	digest epoch.Digest
}

// setting is a row of system.settings.
type setting struct {
	value, standard string
	min, max        string // empty if there is none
	fixed           bool
}

func (s setting) changed() bool { return s.value != s.standard }

// clamp returns the nearest number that the setting may be given.
func (s setting) clamp(wanted int) int {
	if least, err := strconv.ParseFloat(s.min, 64); err == nil && float64(wanted) < least {
		return int(least)
	}
	if most, err := strconv.ParseFloat(s.max, 64); err == nil && float64(wanted) > most {
		return int(most)
	}
	return wanted
}

// allows reports whether a statement may give the setting a value.
func (s setting) allows(value string) bool {
	number, err := strconv.Atoi(value)
	inRange := err != nil || s.clamp(number) == number
	return value == s.value || !s.fixed && inRange
}

// It has one row, so that the profile's own limit cannot shorten it.
const profileSQL = `SELECT groupArray([name, value, default, ifNull(min, ''), ifNull(max, ''), toString(readonly)])
FROM system.settings WHERE changed OR name IN (%s)`

// unshaped goes with every connection, so that the driver's greeting and profileSQL work whatever the profile says.
var unshaped = clickhouse.Settings{
	"dialect": "clickhouse", "offset": 0, "additional_result_filter": "", "aggregate_functions_null_for_empty": 0,
	"use_query_cache": 0, "read_overflow_mode": "throw", "result_overflow_mode": "throw",
}

// profileSince returns the profile from a reading that began after some time.
func (p *pool) profileSince(ctx context.Context, notBefore time.Time) (*profile, error) {
	if known := p.profile.Load(); known != nil && known.readAt.After(notBefore) {
		return known, nil
	}
	select {
	case p.readingProfile <- struct{}{}:
		defer func() { <-p.readingProfile }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	old := p.profile.Load()
	if old != nil && old.readAt.After(notBefore) {
		return old, nil
	}
	began := time.Now()
	settings, err := p.readProfile(ctx)
	if err != nil {
		return nil, nameRefusedSetting(err)
	}
	fresh := newProfile(settings, began)
	p.profile.Store(fresh)
	if old == nil && len(fresh.lacking()) > 0 {
		p.options.Log.Warn("the ClickHouse user may not change these settings, so our queries do without", "settings", fresh.lacking())
	}
	return fresh, nil
}

func (p *pool) readProfile(ctx context.Context) (map[string]setting, error) {
	settings, err := p.readSettings(ctx, clickhouse.Settings{})
	compatibility := settings["compatibility"]
	if err != nil || !compatibility.changed() || compatibility.fixed {
		return settings, err
	}
	// Taking that one back takes back the hundreds that it has changed.
	settings, err = p.readSettings(ctx, clickhouse.Settings{"compatibility": ""})
	if err == nil {
		settings["compatibility"] = compatibility
	}
	return settings, err
}

func (p *pool) readSettings(ctx context.Context, sent clickhouse.Settings) (map[string]setting, error) {
	var rows [][]string
	settings := map[string]setting{}
	q := Query{SQL: fmt.Sprintf(profileSQL, quote.Texts(slices.Concat(harmfulSettings, ourSettings)))}
	ctx = clickhouse.Context(ctx, clickhouse.WithSettings(sent))
	err := p.attempt(ctx, reading, readBlock(q, Row{&rows}, func() error {
		for _, row := range rows {
			settings[row[0]] = setting{value: row[1], standard: row[2], min: row[3], max: row[4], fixed: row[5] != "0"}
		}
		return nil
	}))
	if _, whole := settings["readonly"]; err == nil && !whole {
		err = errCut
	}
	return settings, err
}

// newProfile puts every setting back to ClickHouse's default, but for those that are the operator's to choose.
func newProfile(settings map[string]setting, readAt time.Time) *profile {
	p := &profile{readAt: readAt, settings: settings, pins: clickhouse.Settings{}}
	var changes, stuck []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		s := settings[name]
		harmful := slices.Contains(harmfulSettings, name)
		if !harmful && (!s.changed() || isOperators(name)) {
			continue
		}
		if s.changed() {
			changes = append(changes, name, s.value)
		}
		if s.allows(s.standard) {
			p.pins[name] = s.standard
		} else if harmful {
			stuck = append(stuck, name)
		}
	}
	p.digest = epoch.DigestOf(changes...)
	if len(stuck) > 0 {
		p.problem = stuckSettings(stuck...)
	}
	return p
}

// lacking names the safeguards of ours that the profile does not let us set.
func (p *profile) lacking() []string {
	var names []string
	if p.settings["max_memory_usage"].fixed {
		names = append(names, "max_memory_usage")
	}
	if cache, known := p.settings["use_query_condition_cache"]; known && !cache.allows("0") {
		names = append(names, "use_query_condition_cache")
	}
	return names
}

// LackingSettings names the safeguards of ours that the user's profile does not let us set.
func (c *Client) LackingSettings(ctx context.Context) []string {
	p, err := c.profileSince(ctx, time.Time{})
	if err != nil {
		return nil
	}
	return p.lacking()
}

func stuckSettings(names ...string) *ProfileError {
	return &ProfileError{"the ClickHouse user's profile fixes " + strings.Join(names, " and ") + " at a value that could change a result"}
}

var refusedName = regexp.MustCompile(`(?:Setting |modify ')(\w+)`)

func nameRefusedSetting(err error) error {
	if !isRefusedSetting(err) {
		return err
	}
	if match := refusedName.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("%w: %w", stuckSettings(match[1]), err)
	}
	return err
}

// blame adds the profile's limits to the error of a statement that has passed one.
func (p *profile) blame(err error) error {
	if !hasCode(err, limitCodes...) {
		return nameRefusedSetting(err)
	}
	var limits []string
	for _, name := range slices.Sorted(maps.Keys(p.settings)) {
		if s := p.settings[name]; s.changed() && limitName.MatchString(name) && p.pins[name] == nil {
			limits = append(limits, name+" = "+s.value)
		}
	}
	if len(limits) == 0 {
		return err
	}
	return fmt.Errorf("%w: %w", &ProfileError{"a query passed a limit, and the ClickHouse user's profile has " + strings.Join(limits, ", ")}, err)
}

func (c *Client) profileSince(ctx context.Context, notBefore time.Time) (p *profile, err error) {
	err = c.pool.bounded(ctx, func(ctx context.Context) error {
		p, err = c.pool.profileSince(ctx, notBefore)
		return err
	})
	return p, err
}

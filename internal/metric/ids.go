package metric

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"uuid"
)

// maxIDBytes has room for any e-mail address.
const maxIDBytes = 256

// ParseID returns the canonical spelling of a UUID that is not nil.
func ParseID(text string) (string, bool) {
	id, err := uuid.Parse(strings.TrimSpace(text))
	return id.String(), err == nil && id != uuid.Nil()
}

// IsCanonicalUUID reports whether an id is a UUID in lower case, with its dashes.
func IsCanonicalUUID(id string) bool {
	const length = 36
	if len(id) != length {
		return false
	}
	for i := range length {
		c := id[i]
		isDashPlace := i == 8 || i == 13 || i == 18 || i == 23
		isDigit := '0' <= c && c <= '9' || 'a' <= c && c <= 'f'
		if isDashPlace && c != '-' || !isDashPlace && !isDigit {
			return false
		}
	}
	return true
}

// entities returns the ids that are asked for. A request for everyone has none.
func (d *Draft) entities(catalog *Catalog, tenant string) ([]string, error) {
	switch {
	case d.entityType == Tenant && d.hasView(func(v draftView) bool { return v.kind == PeerView }):
		return nil, Invalid("metrics.views", "a tenant has no peer view")
	case d.entityType == Tenant:
		return []string{tenant}, nil
	case d.entityType != Person:
		return nil, Invalid("entity.type", "the entity type must be person or tenant")
	case d.all && len(d.ids) > 0:
		return nil, Invalid("entity.all", "a request is for everyone or for some ids, not both")
	case d.all && d.hasView(func(v draftView) bool { return v.kind != RollupView && v.kind != TopView }):
		return nil, Invalid("entity.all", "only rollup and top views can be asked for everyone")
	case d.all:
		return nil, nil
	}
	parse := parseUUID
	if d.hasTextIDs(catalog) {
		parse = parseTextID
	}
	var ids []string
	seen := make(map[string]bool, len(d.ids))
	for i, text := range d.ids {
		id, err := parse(text)
		if err != nil {
			return nil, Invalid("entity.ids", "the id at index %d %v", i, err)
		}
		if id != "" && !seen[id] {
			seen[id] = true
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 || len(d.ids) > MaxEntities {
		return nil, Invalid("entity.ids", "a request takes 1 to %d ids", MaxEntities)
	}
	return ids, nil
}

func (d *Draft) hasView(matches func(draftView) bool) bool {
	return slices.ContainsFunc(d.metrics, func(m draftMetric) bool { return slices.ContainsFunc(m.views, matches) })
}

// hasTextIDs reports whether all of the request's metrics are mapped. If none is known, it goes by the catalog's.
func (d *Draft) hasTextIDs(catalog *Catalog) bool {
	var known []*Metric
	for _, asked := range d.metrics {
		if m := catalog.Metrics[strings.TrimSpace(asked.key)]; m != nil {
			known = append(known, m)
		}
	}
	if len(known) == 0 {
		return slices.ContainsFunc(catalog.Sorted(), (*Metric).Mapped)
	}
	return !slices.ContainsFunc(known, func(m *Metric) bool { return !m.Mapped() })
}

// parseUUID returns an empty id for a blank one, which Insight skips.
func parseUUID(text string) (string, error) {
	id, ok := ParseID(text)
	switch {
	case ok:
		return id, nil
	case strings.TrimSpace(text) == "":
		return "", nil
	default:
		return "", errors.New("is not a person's UUID")
	}
}

// parseTextID keeps an id exactly as it is.
func parseTextID(text string) (string, error) {
	if text == "" || len(text) > maxIDBytes {
		return "", fmt.Errorf("must have 1 to %d bytes", maxIDBytes)
	}
	return text, nil
}

package metric

import (
	"regexp"
	"strings"
)

// NoTenant is that of a caller who names none, where no table has any. Nobody can name it.
const NoTenant = "00000000-0000-0000-0000-000000000000"

// tenantName has no character that means something in a key, a header or a log line.
var tenantName = regexp.MustCompile(`^\w[\w.@-]{0,127}$`)

// IsTenantName reports whether a caller can name a mapped table's tenant that is spelled so.
func IsTenantName(text string) bool { return tenantName.MatchString(text) }

// ParseTenant returns the tenant that a caller's text stands for. That must be a UUID, unless
// the catalog maps a column of tenants, which can have names and numbers too. An empty text names none.
func (c *Catalog) ParseTenant(text string) (string, bool) {
	switch {
	case text == "":
		return NoTenant, !c.HasTenants()
	case IsCanonicalUUID(strings.ToLower(text)) || !c.mapsTenants():
		return ParseID(text)
	default:
		return text, IsTenantName(text)
	}
}

func (c *Catalog) mapsTenants() bool {
	for _, m := range c.Metrics {
		if m.Mapped() && m.Source.Mapping.Tenant != "" {
			return true
		}
	}
	return false
}

// HasTenants reports whether any result depends on the caller's tenant.
func (c *Catalog) HasTenants() bool {
	hasNone := func(s *Source) bool { return s != nil && s.Mapping != nil && s.Mapping.Tenant == "" }
	for _, m := range c.Metrics {
		if !hasNone(m.Source) || m.CohortKey != "" && !hasNone(m.Cohorts) {
			return true
		}
	}
	return len(c.Metrics) == 0
}

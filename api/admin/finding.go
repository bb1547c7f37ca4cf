package admin

import (
	"crypto/sha256"
	"encoding/hex"
)

// Level is how bad a finding is.
type Level string

// The levels, as doctor prints them.
const (
	OK   Level = "ok"
	Warn Level = "warn"
	Fail Level = "FAIL"
)

// Finding is the outcome of one check. The status page and doctor both show these.
type Finding struct {
	Level   Level  `json:"level"`
	Subject string `json:"subject"`
	Problem string `json:"problem"`
	// Cause is another system's own error. It can quote people's data, so the admin port never shows it.
	Cause error `json:"-"`
	// Effect says what it means for users, and FailsRequests whether that is errors.
	Effect        string `json:"effect,omitzero"`
	FailsRequests bool   `json:"fails_requests,omitzero"`
	Fix           string `json:"fix,omitzero"`
	// Seen says that it comes from the server's own traffic or state, which no other process could check.
	Seen bool `json:"seen,omitzero"`
}

// The verdicts, from worst to best.
var verdicts = [...]string{
	"Requests are failing.",
	"Some requests have just failed.",
	"Requests are answered, but the cache is not doing its job.",
	"All is well.",
}

const allWell = len(verdicts) - 1

// verdict returns the index of the one that a finding calls for.
func (f Finding) verdict() int {
	switch {
	case f.FailsRequests && f.Level == Fail:
		return 0
	case f.FailsRequests:
		return 1
	case f.Level == Fail:
		return 2
	default:
		return allWell
	}
}

// Status is what /status.json has.
type Status struct {
	Verdict  string    `json:"verdict"`
	Findings []Finding `json:"findings"`
	// Tenants has a TenantDigest for each that has lately asked.
	Tenants []string `json:"tenants"`
}

// TenantDigest lets someone who knows a tenant's id recognize it, and tells nobody else.
func TenantDigest(tenant string) string {
	sum := sha256.Sum256([]byte(tenant))
	return hex.EncodeToString(sum[:8])
}

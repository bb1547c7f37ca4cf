package clickhouse

import "github.com/ClickHouse/clickhouse-go/v2/lib/proto"

// OldestRelease is the oldest on which every view is known to be right.
const OldestRelease = "25.5"

// IsTooOld reports whether what version() has returned is before OldestRelease.
func IsTooOld(version string) bool {
	return !proto.CheckMinVersion(proto.ParseVersion(OldestRelease), proto.ParseVersion(version))
}

// Package insight holds the patch that puts the sidecar into Insight's analytics Deployment.
package insight

import _ "embed" // for Patch

// Patch is a strategic merge patch, with the names that Insight's chart has by default.
//
//go:embed sidecar.yaml
var Patch string

package test

import (
	"cmp"
	"encoding/json/v2"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/metricache/metricache/internal/dev/rig"
)

// fits checks a reply against the schema that a document gives for its route, status and type.
func (w *world) fits(document *openapi3.T, method, path string, reply rig.Reply) {
	w.Helper()
	responses := document.Paths.Find(path).GetOperation(method).Responses
	response := cmp.Or(responses.Status(reply.Status), responses.Default())
	if response == nil || response.Value.Content.Get(reply.Header.Get("Content-Type")) == nil {
		w.Fatalf("%s %s: no %d of type %s is documented", method, path, reply.Status, reply.Header.Get("Content-Type"))
	}
	var body any
	w.must(json.Unmarshal(reply.Body, &body))
	if err := response.Value.Content.Get(reply.Header.Get("Content-Type")).Schema.Value.VisitJSON(body); err != nil {
		w.Fatalf("%.1000s\nin %.1000s", err, reply.Body)
	}
}

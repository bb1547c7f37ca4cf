package upstream

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"

	"github.com/metricache/metricache/internal/metric"
)

// Listing is one tenant's metric definitions. It never changes.
type Listing struct {
	// Absent says that the service has no such route.
	Absent bool
	// FromInsight says that the listing has members that only Insight's has.
	FromInsight bool
	Metrics     []metric.Definition

	builtIn map[string]bool
}

func parseListing(response Response) (*Listing, error) {
	if response.Status == http.StatusNotFound {
		return &Listing{Absent: true}, nil
	}
	var body struct {
		Metrics []struct {
			metric.Definition
			LastObserved jsontext.Value `json:"last_observed_date"`
		} `json:"metrics"`
	}
	if response.Status != http.StatusOK || json.Unmarshal(response.Body, &body) != nil || body.Metrics == nil {
		return nil, fmt.Errorf("it answered %d and no listing", response.Status)
	}
	l := &Listing{builtIn: map[string]bool{}}
	for _, item := range body.Metrics {
		definition := item.Definition
		if definition.Drilldown.Kind() == 'n' {
			definition.Drilldown = nil
		}
		l.Metrics = append(l.Metrics, definition)
		l.FromInsight = l.FromInsight || item.LastObserved != nil
		// A key that is listed twice is built in only if both say so.
		earlier, listedBefore := l.builtIn[definition.Key]
		l.builtIn[definition.Key] = definition.Origin == "builtin" && definition.Available() && (earlier || !listedBefore)
	}
	return l, nil
}

// BuiltIn reports whether the service answers a key with a metric of its own release.
func (l *Listing) BuiltIn(key string) bool { return l.Absent || l.builtIn[key] }

func (l *Listing) equal(other *Listing) bool {
	sameKind := l.Absent == other.Absent && l.FromInsight == other.FromInsight
	return sameKind && bytes.Equal(metric.Marshal(l.Metrics), metric.Marshal(other.Metrics))
}

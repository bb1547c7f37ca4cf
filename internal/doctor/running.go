package doctor

import (
	"context"
	"encoding/json/v2"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/metricache/metricache/api/admin"
)

// askServer tells of what the server on this machine has seen, since only that knows its traffic.
func (d *doctor) askServer(ctx context.Context) admin.Status {
	status, err := fetchStatus(ctx, d.config.AdminListen)
	if err != nil {
		d.ok("traffic", "no server answers at --admin-listen, so none was looked at")
		return admin.Status{}
	}
	seen := slices.DeleteFunc(status.Findings, func(f admin.Finding) bool { return !f.Seen })
	for _, f := range seen {
		d.tell(f)
	}
	if len(seen) == 0 {
		d.ok("traffic", "the running server has seen nothing wrong")
	}
	return status
}

func fetchStatus(ctx context.Context, listen string) (admin.Status, error) {
	var status admin.Status
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+listen+"/status.json", nil)
	if err != nil {
		return status, err
	}
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return status, err
	}
	defer response.Body.Close()
	if err := json.UnmarshalRead(io.LimitReader(response.Body, 1<<20), &status); err != nil || status.Verdict != "" {
		return status, err
	}
	return status, errors.New("it is another program")
}

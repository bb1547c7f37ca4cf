package auth

import (
	"encoding/json/v2"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/metricache/metricache/internal/metric"
)

// identityService takes 10 ms for a check, and lets a token see the people whose id starts with it.
type identityService struct {
	mu        sync.Mutex
	checks    int
	throttles int // that are still to come
	hidden    string
}

func (s *identityService) RoundTrip(r *http.Request) (*http.Response, error) {
	var asked map[string][]string
	if err := json.UnmarshalRead(r.Body, &asked); err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.checks++
	s.throttles--
	status := http.StatusOK
	if s.throttles >= 0 {
		status = http.StatusTooManyRequests
	}
	visible := slices.DeleteFunc(asked["person_ids"], func(id string) bool {
		return id == s.hidden || !strings.HasPrefix(id, r.Header.Get("Authorization"))
	})
	s.mu.Unlock()
	time.Sleep(10 * time.Millisecond)
	body := metric.Marshal(map[string][]string{"visible": visible})
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(string(body)))}, nil
}

// ask starts a check, and returns a function that waits for its outcome.
func ask(t *testing.T, identity *Identity, token string, ids ...string) func() error {
	outcome := make(chan error, 1)
	question := Question{Header: http.Header{"Authorization": {token}}, IDs: ids, Arrived: time.Now()}
	go func() { outcome <- identity.Check(t.Context(), question) }()
	synctest.Wait()
	return func() error { return <-outcome }
}

func TestRequestsWithOneTokenShareACheckButNotItsVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := &identityService{}
		identity := NewIdentity(&http.Client{Transport: service}, "http://identity")
		first := ask(t, identity, "a", "a1")
		second, third, forbidden := ask(t, identity, "a", "a2"), ask(t, identity, "a", "a3", "a1"), ask(t, identity, "a", "a2", "b1")
		otherCaller := ask(t, identity, "b", "a2")
		if err := errors.Join(first(), second(), third()); err != nil {
			t.Error(err)
		}
		if !errors.Is(forbidden(), ErrNotVisible) || !errors.Is(otherCaller(), ErrNotVisible) {
			t.Error("a hidden person was let through")
		}
		if service.checks != 3 {
			t.Errorf("%d checks, want two for one token and one for the other", service.checks)
		}
	})
}

func TestCheckThatBeganEarlierAnswersNoLaterRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := &identityService{}
		identity := NewIdentity(&http.Client{Transport: service}, "http://identity")
		before := ask(t, identity, "a", "a1")
		time.Sleep(time.Millisecond)
		service.mu.Lock()
		service.hidden = "a1"
		service.mu.Unlock()
		after := ask(t, identity, "a", "a1")
		if before() != nil || !errors.Is(after(), ErrNotVisible) {
			t.Error("the revoked grant did not bite on exactly the next request")
		}
	})
}

func TestThrottlingIsRetriedForAMoment(t *testing.T) {
	for throttles, want := range map[int]error{2: nil, 100: ErrThrottled} {
		synctest.Test(t, func(t *testing.T) {
			identity := NewIdentity(&http.Client{Transport: &identityService{throttles: throttles}}, "http://identity")
			began := time.Now()
			if err := ask(t, identity, "a", "a1")(); !errors.Is(err, want) || time.Since(began) > 2*time.Second {
				t.Errorf("%d throttles gave %v after %s of the test's own clock", throttles, err, time.Since(began))
			}
		})
	}
}

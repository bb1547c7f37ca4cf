package auth

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
)

const (
	// keysLast is how long the issuer's keys are trusted without asking, and so how long one that it has withdrawn still works.
	keysLast = 5 * time.Minute
	// While the issuer is down, its last keys work for keysOutlast, as they do in Insight. It is asked again every keysRetry.
	keysOutlast = 24 * time.Hour
	keysRetry   = 10 * time.Second
	// keysPatience is how long a request waits for new keys if it could do with the old ones.
	keysPatience = time.Second
	maxKeysBytes = 1 << 20
)

// keys is those that the issuer has published. It never changes.
type keys struct {
	verifier *oidc.IDTokenVerifier
	ids      map[string]bool
	fetched  time.Time
	// until is when to ask again.
	until time.Time
}

// keysFor returns the keys to verify a token with that names some key.
func (j *JWT) keysFor(ctx context.Context, id string) (*keys, error) {
	old := j.keys.Load()
	usable := old != nil && time.Since(old.fetched) < keysOutlast && (id == "" || old.ids[id])
	if usable && time.Now().Before(old.until) {
		return old, nil
	}
	var patience <-chan time.Time
	if usable {
		patience = time.After(keysPatience)
	}
	select {
	case result := <-j.fetching.DoChan("", func() (any, error) { return j.FetchKeys() }):
		if result.Err == nil {
			return j.keys.Load(), nil
		}
		if !usable {
			return nil, result.Err
		}
	case <-patience:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	lasting := new(*old)
	lasting.until = time.Now().Add(keysRetry)
	j.keys.CompareAndSwap(old, lasting)
	return lasting, nil
}

// FetchKeys asks the issuer for its keys, and returns their URL.
func (j *JWT) FetchKeys() (string, error) {
	provider, err := oidc.NewProvider(oidc.ClientContext(context.Background(), j.client), j.issuer)
	if err != nil {
		return "", fmt.Errorf("discover the issuer: %w", err)
	}
	var published struct {
		URL string `json:"jwks_uri"`
	}
	if err := provider.Claims(&published); err != nil {
		return "", err
	}
	set, err := j.download(published.URL)
	if err != nil {
		return "", fmt.Errorf("its keys at %s are unreachable: %w", published.URL, err)
	}
	fresh := &keys{ids: map[string]bool{}, fetched: time.Now(), until: time.Now().Add(keysLast)}
	static := &oidc.StaticKeySet{}
	for _, key := range set {
		fresh.ids[key.KeyID] = true
		static.PublicKeys = append(static.PublicKeys, key.Key)
	}
	fresh.verifier = oidc.NewVerifier(j.issuer, static, &j.config)
	j.keys.Store(fresh)
	return published.URL, nil
}

// download leaves out the keys of kinds that we do not know.
func (j *JWT) download(url string) ([]jose.JSONWebKey, error) {
	response, err := j.client.Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var set struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if response.StatusCode != http.StatusOK || json.UnmarshalRead(io.LimitReader(response.Body, maxKeysBytes), &set) != nil {
		return nil, errors.New("it answered " + response.Status + " and no keys")
	}
	var usable []jose.JSONWebKey
	for _, text := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() {
			usable = append(usable, key)
		}
	}
	return usable, nil
}

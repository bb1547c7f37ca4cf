package fragment

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/internal/metric"
)

// keyVersion changes whenever a stored form does, because releases share a Redis during a rollout.
const keyVersion = "v3:"

// TenantKeys is how the keys of a tenant's fragments start.
func TenantKeys(tenant string) string { return keyVersion + tenant + ":" }

// EntitiesDigest identifies a list of ids. Callers choose them, hence SHA-256.
func EntitiesDigest(ids []string) string {
	text := make([]byte, 0, 40*len(ids))
	for _, id := range ids {
		text = append(binary.AppendUvarint(text, uint64(len(id))), id...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

// version is a route under some epochs: what its keys have in common. The zero value cannot be cached.
type version struct {
	tenant string
	// digest is the start of the probe, which holds for every epoch, then a dot, then a fingerprint of all.
	digest string
	rows   uint64 // that a query for everyone would read, at most
}

func (v version) cacheable() bool { return v.digest != "" }

// versionOf digests all that a route's results depend on, but for the entities.
func versionOf(route *Route, basis basis) version {
	if route.Uncacheable != "" || basis.noEpochs != nil {
		return version{}
	}
	v := version{tenant: route.View.Tenant}
	text := make([]byte, 0, 256)
	text = append(text, route.Probe[:]...)
	text = append(text, route.Revision...)
	text = binary.LittleEndian.AppendUint64(text, uint64(basis.signals.Of(dropSignal+route.View.Subject())))
	epochs := basis.pin.Epochs()
	for _, read := range route.Reads {
		content, hasEpoch := epochs.Content(read)
		if !hasEpoch {
			return version{}
		}
		text = append(text, content.Digest[:]...)
		v.rows += content.Rows
	}
	sum := xxh3.Hash128(text).Bytes()
	digest := append(hex.AppendEncode(text[:0], route.Probe[:4]), '.')
	v.digest = string(hex.AppendEncode(digest, sum[:]))
	return v
}

// entityKey names an entity's fragment. An id that is no UUID may be any text, and someone's address, so it is hashed.
func (v version) entityKey(id string) string {
	if v.cacheable() && !metric.IsCanonicalUUID(id) {
		id = "id" + EntitiesDigest([]string{id})
	}
	return v.key(id)
}

// key names the fragment of a UUID, or of an EntitiesDigest. The hash tag comes from
// that, so one person's rows share a Redis Cluster slot while a tenant's spread over all of them.
func (v version) key(id string) string { return v.taggedKey(id, id) }

func (v version) populationKey() string { return v.taggedKey(v.digest, "all") }

// taggedKey returns an empty key for what cannot be cached.
func (v version) taggedKey(tagSource, name string) string {
	if !v.cacheable() {
		return ""
	}
	return keyVersion + v.tenant + ":{" + tagSource[len(tagSource)-3:] + "}:" + v.digest + ":" + name
}

// EditionOf is a cache.EditionOf. A view's fragments are superseded when it is stored under other epochs or another revision.
func EditionOf(key string) (cache.Edition, bool) {
	fields := strings.SplitN(key, ":", 5)
	if len(fields) < 5 || !strings.HasPrefix(key, keyVersion) {
		return cache.Edition{}, false
	}
	tenant := fields[1]
	probe, version, found := strings.Cut(fields[3], ".")
	return cache.Edition{Series: tenant + probe, Version: version}, found
}

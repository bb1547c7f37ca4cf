package fragment

import (
	"encoding/binary"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/table"
)

// Fragment is a result in the form in which it is stored: its kind, its expiry, the length of its
// envelope, the envelope and the body. A change to this form, or to a population's, takes a new keyVersion.
type Fragment []byte

// kind says what a fragment's body holds.
type kind byte

const (
	damaged     kind = 0
	jsonKind    kind = 'r'
	refusalKind kind = 'v'
	valuesKind  kind = 'p'
	rowsKind    kind = 'u'
)

// JSON holds an entity's row or a whole view. An empty body says that the entity has no row.
func JSON(body []byte, wrapping Wrapping) Fragment { return pack(jsonKind, wrapping, body) }

// Refusal holds the reason that a view has no result for this data.
func Refusal(violation *metric.Violation) Fragment {
	return pack(refusalKind, Wrapping{}, metric.Marshal(violation))
}

// Values holds a population that our own SQL computed.
func Values(population table.Table) Fragment { return pack(valuesKind, Wrapping{}, population) }

// Rows holds a population of the upstream's rows.
func Rows(population table.Rows, wrapping Wrapping) Fragment {
	return pack(rowsKind, wrapping, population)
}

// Wrapping is what a fragment holds beside its body. Results of our own SQL have the zero value.
type Wrapping struct {
	// Envelope is an Envelope as JSON.
	Envelope []byte
	// Expires ends the fragment's life in every tier. An origin sets it only to end that before the TTL.
	Expires time.Time
}

func pack(kind kind, wrapping Wrapping, body []byte) Fragment {
	var expires uint64
	if !wrapping.Expires.IsZero() {
		expires = uint64(wrapping.Expires.Unix())
	}
	f := make([]byte, 0, 10+len(wrapping.Envelope)+len(body))
	f = append(f, byte(kind))
	f = binary.AppendUvarint(f, expires)
	f = binary.AppendUvarint(f, uint64(len(wrapping.Envelope)))
	f = append(f, wrapping.Envelope...)
	return append(f, body...)
}

// content is a fragment taken apart. Its kind is damaged for bytes that are no fragment.
type content struct {
	kind kind
	Wrapping
	body []byte
}

func (f Fragment) open() content {
	if len(f) == 0 {
		return content{}
	}
	c := content{kind: kind(f[0])}
	switch c.kind {
	case jsonKind, refusalKind, valuesKind, rowsKind:
	default:
		return content{}
	}
	rest := f[1:]
	expires, size := binary.Uvarint(rest)
	if size <= 0 {
		return content{}
	}
	if expires > 0 {
		c.Expires = time.Unix(int64(expires), 0)
	}
	rest = rest[size:]
	length, size := binary.Uvarint(rest)
	if size <= 0 || length > uint64(len(rest)-size) {
		return content{}
	}
	rest = rest[size:]
	c.Envelope = rest[:length]
	c.body = rest[length:]
	return c
}

// lasts reports whether stored bytes are a fragment that has not expired, and will not for so long.
func (f Fragment) lasts(margin time.Duration) bool {
	c := f.open()
	return c.kind != damaged && (c.Expires.IsZero() || time.Until(c.Expires) > margin)
}

// expiringBy returns a fragment whose life ends at some time, or before. That bounds
// its age however often it is copied between tiers, and whatever an epoch has missed.
func (f Fragment) expiringBy(latest time.Time) Fragment {
	c := f.open()
	if !c.Expires.IsZero() && c.Expires.Before(latest) {
		return f
	}
	return pack(c.kind, Wrapping{Envelope: c.Envelope, Expires: latest}, c.body)
}

// Expires is when the fragment's life ends. It may be zero for one that is not stored.
func (f Fragment) Expires() time.Time { return f.open().Expires }

// Enveloped reports whether the fragment came with members that we could not have written ourselves.
func (f Fragment) Enveloped() bool { return len(f.open().Envelope) > 0 }

// JSON returns the row or view, or the *metric.Violation that stands in its place.
func (f Fragment) JSON() ([]byte, error) {
	c := f.open()
	if c.kind != refusalKind {
		return c.body, nil
	}
	violation := &metric.Violation{}
	if err := json.Unmarshal(c.body, violation); err != nil {
		return nil, err
	}
	return nil, violation
}

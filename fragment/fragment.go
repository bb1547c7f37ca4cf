package fragment

import (
	"encoding/binary"
	"encoding/json/v2"
	"math"
	"time"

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

// headBytes is a kind and an expiry, which is in Unix seconds or zero.
const headBytes = 1 + 4

func (f Fragment) setExpiry(t time.Time) {
	binary.LittleEndian.PutUint32(f[1:], uint32(min(t.Unix(), math.MaxUint32)))
}

func pack(kind kind, wrapping Wrapping, body []byte) Fragment {
	f := make([]byte, headBytes, headBytes+binary.MaxVarintLen32+len(wrapping.Envelope)+len(body))
	f[0] = byte(kind)
	if !wrapping.Expires.IsZero() {
		Fragment(f).setExpiry(wrapping.Expires)
	}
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
	if len(f) < headBytes {
		return content{}
	}
	c := content{kind: kind(f[0])}
	switch c.kind {
	case jsonKind, refusalKind, valuesKind, rowsKind:
	default:
		return content{}
	}
	if expires := binary.LittleEndian.Uint32(f[1:]); expires > 0 {
		c.Expires = time.Unix(int64(expires), 0)
	}
	rest := f[headBytes:]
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

// expireBy ends the life of a fragment that nobody else has yet at some time, or before.
// That bounds its age however often it is copied between tiers, and whatever an epoch has missed.
func (f Fragment) expireBy(latest time.Time) {
	if c := f.open(); c.kind != damaged && (c.Expires.IsZero() || c.Expires.After(latest)) {
		f.setExpiry(latest)
	}
}

// Expires is when the fragment's life ends. It may be zero until the engine has it.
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

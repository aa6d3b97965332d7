package levee

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"reflect"
	"time"

	"github.com/levee/levee/tier"
)

// Off turns off Jitter, RefreshAhead, NotFoundTTL, Timeout or MaxFetches. As the
// Capacity of a loader that has a Tier, it keeps nothing in process.
const Off = -1

// Codec turns values into bytes for the shared tier, and back. It must be safe
// for concurrent use, and must not change the bytes once it has returned or
// been given them.
type Codec[V any] interface {
	Marshal(V) ([]byte, error)
	Unmarshal([]byte) (V, error)
}

// LoaderConfig sets up a [Loader]. It needs Fetch or FetchMany, Capacity and TTL.
// Its functions may be called from many goroutines at once.
type LoaderConfig[K comparable, V any] struct {
	// Name labels metrics and names the keys in the shared tier. Tier requires it.
	Name string
	// Fetch reads one key from the origin. It returns [ErrNotFound], or an error
	// that wraps it, if there is no such key. Its context ends at Timeout or
	// Close, and has none of the caller's values. Pass it to any nested load.
	Fetch func(context.Context, K) (V, error)
	// FetchMany reads several keys. A key left out does not exist, unless there is
	// an error too: then the values given are kept and the other keys fail. Give
	// either function or both: Load prefers Fetch, and LoadMany prefers FetchMany.
	FetchMany func(context.Context, []K) (map[K]V, error)
	// Context carries chosen values, such as a span, from the caller that sets off
	// a fetch into that fetch. Its result must be derived from fetch.
	Context func(caller, fetch context.Context) context.Context

	// Capacity is the most values held or, when Weigh is set, their greatest
	// total weight. Off, with a Tier, keeps nothing in process.
	Capacity int64
	// Weigh is called once for each value to be kept. A result below 1 counts as 1.
	Weigh func(K, V) int64
	// Policy picks what to evict. The zero value is Adaptive.
	Policy Policy
	// OnRemove is called exactly once for each stored value that leaves, with no
	// lock held, so it may use the loader. A panic in it is counted and logged.
	OnRemove func(K, V, Cause)

	// TTL is the longest that a value is served, counted from when its fetch began.
	TTL time.Duration
	// TTLOf shortens the TTL for one value. With 0 or less the value is not kept.
	TTLOf func(K, V) time.Duration
	// Jitter is the greatest share of the TTL taken off at random. Zero means 0.1.
	Jitter float64
	// RefreshAhead is the share of a value's life, at its end, in which a read may
	// set off a refresh behind it. Zero means 0.5.
	RefreshAhead float64
	// NotFoundTTL is how long a key's absence is remembered. Zero means 30 s, or
	// TTL if that is shorter.
	NotFoundTTL time.Duration

	// StaleWhileRevalidate is how long past its TTL a value is served at once,
	// with a refresh behind it. Zero means not at all.
	StaleWhileRevalidate time.Duration
	// StaleIfError is how long past its TTL a value is served when its fetch fails
	// or is refused. Zero means not at all.
	StaleIfError time.Duration
	// SoftTimeout makes StaleIfError apply also when the fetch takes longer than
	// this. The fetch goes on. Zero means that callers wait for it.
	SoftTimeout time.Duration

	// Timeout bounds one load, queueing included. Zero means 30 s.
	Timeout time.Duration
	// MaxFetches bounds the fetches that this loader runs at once. One call of
	// FetchMany counts as one. Zero means 32.
	MaxFetches int

	// KnownKeys lists every key that exists, for the Bloom guard, which answers
	// loads of other keys with [ErrNotFound]. Call Invalidate after creating a key.
	KnownKeys func(context.Context) iter.Seq2[K, error]
	// KnownKeysEvery is how long a key created without Invalidate may stay hidden.
	// KnownKeys requires it, and is called a little more often than this.
	KnownKeysEvery time.Duration

	// Tags names the groups that a key belongs to, for InvalidateTags. It must
	// always give the same tags for the same key.
	Tags func(K) []string
	// Clone copies a value for each caller. Without it callers share values, and
	// must not change them.
	Clone func(V) V

	// Tier shares values, fetches and invalidations with the loaders of the same
	// Name on other instances. Nil means that the loader is alone.
	Tier tier.Tier
	// MaxLag bounds how long an invalidation takes to hold on other instances.
	// Zero means 5 s.
	MaxLag time.Duration
	// Codec encodes values for the tier. Nil means CBOR.
	Codec Codec[V]
	// KeyString names a key in the tier; distinct keys need distinct names.
	// Strings, integers, and arrays and structs of them need none.
	KeyString func(K) string
	// Version keeps apart, in the tier, values of one type whose meaning differs.
	Version string
	// Copies splits a key over that many slots of the tier, if it is above 1.
	Copies func(K) int

	// Logger hears of failures that no caller sees. It is never given a key, or
	// the text of an origin's error, which may hold one. Nil means no logging.
	Logger *slog.Logger
}

// check returns an error that names each field at fault.
func (c *LoaderConfig[K, V]) check() error {
	var faults []error
	refuse := func(bad bool, format string, args ...any) {
		if bad {
			faults = append(faults, fmt.Errorf("levee: "+format, args...))
		}
	}
	shared, off := c.Tier != nil, c.Capacity == Off

	refuse(c.Fetch == nil && c.FetchMany == nil, "Fetch or FetchMany is required")
	refuse(c.TTL <= 0, "TTL is %v; it must be positive", c.TTL)
	refuse(off && !shared, "Capacity is Off, which needs a Tier")
	refuse(off && c.Weigh != nil, "Weigh is set, but Capacity is Off and nothing is kept")
	refuse(off && c.OnRemove != nil, "OnRemove is set, but Capacity is Off and nothing is kept")
	cache := Config[K, V]{Capacity: c.Capacity, Policy: c.Policy}
	if off {
		cache.Capacity = 1
	}
	faults = append(faults, cache.check())

	// Written so that NaN fails too.
	jitterOK := c.Jitter == Off || c.Jitter >= 0 && c.Jitter < 1
	refreshOK := c.RefreshAhead == Off || c.RefreshAhead >= 0 && c.RefreshAhead <= 1
	refuse(!jitterOK, "Jitter is %v; it must be at least 0 and below 1, or Off", c.Jitter)
	refuse(!refreshOK, "RefreshAhead is %v; it must be from 0 to 1, or Off", c.RefreshAhead)
	refuse(c.NotFoundTTL < Off, "NotFoundTTL is %v; it must be positive, or Off", c.NotFoundTTL)
	refuse(c.Timeout < Off, "Timeout is %v; it must be positive, or Off", c.Timeout)
	refuse(c.MaxFetches < Off, "MaxFetches is %d; it must be positive, or Off", c.MaxFetches)

	refuse(c.StaleWhileRevalidate < 0, "StaleWhileRevalidate is %v; it must not be negative", c.StaleWhileRevalidate)
	refuse(c.StaleIfError < 0, "StaleIfError is %v; it must not be negative", c.StaleIfError)
	refuse(c.SoftTimeout < 0, "SoftTimeout is %v; it must not be negative", c.SoftTimeout)
	refuse(c.SoftTimeout > 0 && c.StaleIfError == 0, "SoftTimeout needs StaleIfError, which says what may be served")
	timeout := setting(c.Timeout, defaultTimeout)
	refuse(timeout > 0 && c.SoftTimeout >= timeout, "SoftTimeout is %v; it must be shorter than Timeout, %v", c.SoftTimeout, timeout)

	refuse(c.KnownKeys != nil && c.KnownKeysEvery <= 0, "KnownKeysEvery is %v; with KnownKeys it must be positive", c.KnownKeysEvery)
	refuse(c.KnownKeys == nil && c.KnownKeysEvery != 0, "KnownKeysEvery is set, but KnownKeys is not")

	refuse(shared && c.Name == "", "Name is required with a Tier")
	refuse(c.MaxLag < 0, "MaxLag is %v; it must be positive", c.MaxLag)
	refuse(!shared && c.Copies != nil, "Copies needs a Tier")
	pointer := reflect.ValueOf(c.Tier)
	refuse(pointer.Kind() == reflect.Pointer && pointer.IsNil(), "Tier is a nil %T", c.Tier)
	return errors.Join(faults...)
}

const defaultTimeout = 30 * time.Second

// resolve fills in the defaults. Afterwards, what is off is 0.
func (c *LoaderConfig[K, V]) resolve() {
	c.Capacity = setting(c.Capacity, 0)
	c.Jitter = setting(c.Jitter, 0.1)
	c.RefreshAhead = setting(c.RefreshAhead, 0.5)
	c.NotFoundTTL = setting(c.NotFoundTTL, min(30*time.Second, c.TTL))
	c.Timeout = setting(c.Timeout, defaultTimeout)
	c.MaxFetches = setting(c.MaxFetches, 32)
	c.MaxLag = setting(c.MaxLag, 5*time.Second)
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	c.Logger = c.Logger.With("loader", c.Name)
}

func setting[T ~int | ~int64 | ~float64](value, byDefault T) T {
	switch value {
	case 0:
		return byDefault
	case Off:
		return 0
	}
	return value
}

// staleFor returns how long past its TTL a value may be of use.
func (c *LoaderConfig[K, V]) staleFor() time.Duration {
	return max(c.StaleWhileRevalidate, c.StaleIfError)
}

// absenceBudget returns how many absent keys are remembered, beside the values.
func (c *LoaderConfig[K, V]) absenceBudget() int64 {
	if c.Weigh != nil {
		return 1 << 14 // the capacity says nothing of the number of keys
	}
	return min(max(c.Capacity/4, 1<<12), 1<<20)
}

// queueLimit returns how many loads may wait for a fetch slot.
func (c *LoaderConfig[K, V]) queueLimit() int {
	return 64 * min(max(c.MaxFetches, 32), 1024)
}

package peer

import (
	"context"
	"math/bits"
	"time"

	"github.com/elastic/go-freelru"
	golanglru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/golang-lru/v2/expirable"
	phuslu "github.com/phuslu/lru"
)

func newGolangLRU[K comparable, V any](o Options, _ *Origin[K, V]) *Cache[K, V] {
	if o.IdleTTL > 0 || o.Weigh || o.Loader {
		return nil
	}
	var onEvict func(K, V)
	if o.OnRemove {
		onEvict = func(K, V) {}
	}
	if o.TTL > 0 && o.TTL < time.Second {
		return nil // its ticker, which cannot be stopped, would disturb every later turn
	}
	if o.TTL > 0 {
		c := expirable.NewLRU(o.Capacity, onEvict, o.TTL)
		return &Cache[K, V]{
			Get:    func(k K) (V, bool) { return c.Get(k) },
			Peek:   func(k K) (V, bool) { return c.Peek(k) },
			Set:    func(k K, v V) { c.Add(k, v) },
			Delete: func(k K) { c.Remove(k) },
			All:    func() int { return len(c.Values()) },
			Clear:  func() { c.Purge() },
			Resize: func(n int) { c.Resize(n) },
			Len:    func() int { return c.Len() },
			Close:  c.Purge, // its goroutine never ends, and would keep the entries
		}
	}
	c := Must(golanglru.NewWithEvict(o.Capacity, onEvict))
	return &Cache[K, V]{
		Get:    func(k K) (V, bool) { return c.Get(k) },
		Peek:   func(k K) (V, bool) { return c.Peek(k) },
		Set:    func(k K, v V) { c.Add(k, v) },
		Delete: func(k K) { c.Remove(k) },
		All:    func() int { return len(c.Values()) },
		Clear:  func() { c.Purge() },
		Resize: func(n int) { c.Resize(n) },
		Len:    func() int { return c.Len() },
	}
}

func newPhuslu[K comparable, V any](o Options, origin *Origin[K, V]) *Cache[K, V] {
	if !o.basic() {
		return nil
	}
	if o.TTL == 0 {
		c := phuslu.NewLRUCache[K, V](o.Capacity)
		return &Cache[K, V]{
			Get: func(k K) (V, bool) { return c.Get(k) },
			Set: func(k K, v V) { c.Set(k, v) },
			Len: c.Len,
		}
	}
	c, ttl := phuslu.NewTTLCache[K, V](o.Capacity), o.TTL
	if o.Loader {
		ctx := context.Background()
		fetch := func(ctx context.Context, k K) (V, time.Duration, error) {
			v, err := origin.Fetch(ctx, k)
			return v, ttl, err
		}
		return &Cache[K, V]{Get: func(k K) (V, bool) {
			v, err, _ := c.GetOrLoad(ctx, k, fetch)
			return v, err == nil
		}}
	}
	return &Cache[K, V]{
		Get: func(k K) (V, bool) { return c.Get(k) },
		Set: func(k K, v V) { c.Set(k, v, ttl) },
		Len: c.Len,
	}
}

// shardedFreeLRU is the variant that freelru advises for concurrent use. Its
// order is LRU only within a shard.
func shardedFreeLRU[K comparable, V any](hash func(K) uint32) Maker[K, V] {
	return func(o Options, _ *Origin[K, V]) *Cache[K, V] {
		if !o.basic() || o.Loader {
			return nil
		}
		c := Must(freelru.NewSharded[K, V](uint32(o.Capacity), hash))
		c.SetLifetime(o.TTL)
		return &Cache[K, V]{
			Get: func(k K) (V, bool) { return c.Get(k) },
			Set: func(k K, v V) { c.Add(k, v) },
			Len: c.Len,
		}
	}
}

// syncedFreeLRU is freelru's strict LRU.
func syncedFreeLRU[K comparable, V any](hash func(K) uint32) Maker[K, V] {
	return func(o Options, _ *Origin[K, V]) *Cache[K, V] {
		if !o.basic() || o.Loader {
			return nil
		}
		size := 1 << bits.Len(uint(o.Capacity-1)) // a power of two spares it a division
		c := Must(freelru.NewSyncedWithSize[K, V](uint32(o.Capacity), uint32(size), hash))
		c.SetLifetime(o.TTL)
		return &Cache[K, V]{
			Get: func(k K) (V, bool) { return c.Get(k) },
			Set: func(k K, v V) { c.Add(k, v) },
		}
	}
}

package peer

import (
	"context"
	"time"

	"github.com/Yiling-J/theine-go"
	"github.com/dgraph-io/ristretto/v2"
	"github.com/maypok86/otter/v2"
	"github.com/maypok86/otter/v2/stats"
)

func otterOptions[K comparable, V any](o Options) *otter.Options[K, V] {
	options := &otter.Options[K, V]{MaximumSize: o.Capacity}
	if o.Weigh {
		options.MaximumSize, options.MaximumWeight = 0, uint64(o.Budget(o.Capacity))
		options.Weigher = func(K, V) uint32 { return EntryWeight }
	}
	if o.TTL > 0 {
		options.ExpiryCalculator = otter.ExpiryWriting[K, V](o.TTL)
		options.StatsRecorder = stats.NewCounter()
	}
	if o.IdleTTL > 0 {
		options.ExpiryCalculator = otter.ExpiryAccessing[K, V](o.IdleTTL)
	}
	if o.OnRemove {
		// Unlike OnDeletion, this one starts no goroutine a removal.
		options.OnAtomicDeletion = func(otter.DeletionEvent[K, V]) {}
	}
	return options
}

func newOtter[K comparable, V any](o Options, origin *Origin[K, V]) *Cache[K, V] {
	c := otter.Must(otterOptions[K, V](o))
	cache := &Cache[K, V]{
		Get: func(k K) (V, bool) { return c.GetIfPresent(k) },
		Peek: func(k K) (V, bool) {
			entry, ok := c.GetEntryQuietly(k)
			return entry.Value, ok
		},
		Set: func(k K, v V) { c.Set(k, v) },
		SetTTL: func(k K, v V, ttl time.Duration) {
			c.Set(k, v)
			c.SetExpiresAfter(k, ttl)
		},
		Update: func(k K, v V) {
			c.Compute(k, func(V, bool) (V, otter.ComputeOp) { return v, otter.WriteOp })
		},
		Delete: func(k K) { c.Invalidate(k) },
		All: func() (n int) {
			for range c.All() {
				n++
			}
			return n
		},
		Clear:  func() { c.InvalidateAll() },
		Resize: func(n int) { c.SetMaximum(uint64(o.Budget(n))) },
		Len:    func() int { return c.EstimatedSize() },
		Stats:  func() { c.Stats() },
		Drain:  c.CleanUp,
		Close:  func() { c.StopAllGoroutines() },
	}
	if o.Loader {
		ctx := context.Background()
		one, many := otter.LoaderFunc[K, V](origin.Fetch), otter.BulkLoaderFunc[K, V](origin.FetchMany)
		cache.Get = func(k K) (V, bool) {
			v, err := c.Get(ctx, k, one)
			return v, err == nil
		}
		cache.GetMany = func(keys []K) int { return len(Must(c.BulkGet(ctx, keys, many))) }
		cache.Write = cache.Set
	}
	return cache
}

func newTheine[K comparable, V any](o Options, origin *Origin[K, V]) *Cache[K, V] {
	if !o.basic() {
		return nil
	}
	builder := theine.NewBuilder[K, V](int64(o.Capacity))
	if o.Loader {
		c := Must(builder.BuildWithLoader(func(ctx context.Context, k K) (theine.Loaded[V], error) {
			v, err := origin.Fetch(ctx, k)
			return theine.Loaded[V]{Value: v, Cost: 1, TTL: o.TTL}, err
		}))
		ctx := context.Background()
		return &Cache[K, V]{
			Get: func(k K) (V, bool) {
				v, err := c.Get(ctx, k)
				return v, err == nil
			},
			Drain: c.Wait,
			Close: c.Close,
		}
	}
	c, ttl := Must(builder.Build()), o.TTL
	return &Cache[K, V]{
		Get:   func(k K) (V, bool) { return c.Get(k) },
		Set:   func(k K, v V) { c.SetWithTTL(k, v, 1, ttl) },
		Len:   c.Len,
		Drain: c.Wait,
		Close: c.Close,
	}
}

func newRistretto[K uint64 | string, V any](o Options, _ *Origin[K, V]) *Cache[K, V] {
	if !o.basic() || o.Loader {
		return nil
	}
	c, ttl := Must(ristretto.NewCache(&ristretto.Config[K, V]{
		NumCounters:        10 * int64(o.Capacity),
		MaxCost:            int64(o.Capacity),
		BufferItems:        64,
		IgnoreInternalCost: true,
		Metrics:            o.TTL > 0,
	})), o.TTL
	return &Cache[K, V]{
		Get:   func(k K) (V, bool) { return c.Get(k) },
		Set:   func(k K, v V) { c.SetWithTTL(k, v, 1, ttl) },
		Len:   func() int { return int(c.MaxCost() - c.RemainingCost()) },
		Drain: c.Wait,
		Close: c.Close,
	}
}

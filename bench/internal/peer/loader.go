package peer

import (
	"context"

	rediscache "github.com/go-redis/cache/v9"
	"github.com/redis/go-redis/v9"
	"github.com/viccon/sturdyc"
)

func newSturdyc[V any](o Options, origin *Origin[string, V]) *Cache[string, V] {
	if !o.basic() || !o.Loader {
		return nil
	}
	const shards, evictPercent = 10, 10 // as in its README
	c := sturdyc.New[V](o.Capacity, shards, o.TTL, evictPercent, sturdyc.WithNoContinuousEvictions())
	ctx, many := context.Background(), origin.FetchMany
	sameKey := func(id string) string { return id }
	return &Cache[string, V]{
		Get: func(k string) (V, bool) {
			v, err := c.GetOrFetch(ctx, k, func(ctx context.Context) (V, error) { return origin.Fetch(ctx, k) })
			return v, err == nil
		},
		GetMany: func(keys []string) int { return len(Must(c.GetOrFetchBatch(ctx, keys, sameKey, many))) },
	}
}

// newRedisCache has no local tier. It reads with Get, its cheapest way to a hit.
func newRedisCache[V any](o Options, origin *Origin[string, V]) *Cache[string, V] {
	if !o.NoLocal {
		return nil
	}
	client := redis.NewClient(&redis.Options{Addr: o.Redis})
	c, ctx := rediscache.New(&rediscache.Options{Redis: client}), context.Background()
	return &Cache[string, V]{
		Get: func(k string) (v V, ok bool) {
			if c.Get(ctx, k, &v) == nil {
				return v, true
			}
			v = Must(origin.Fetch(ctx, k))
			return v, c.Set(&rediscache.Item{Ctx: ctx, Key: k, Value: v, TTL: o.TTL}) == nil
		},
		Close: func() { Check(client.Close()) },
	}
}

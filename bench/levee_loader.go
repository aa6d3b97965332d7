package main

import (
	"context"
	"hash/maphash"
	"iter"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee"
	"github.com/levee/levee/bench/internal/peer"
	"github.com/levee/levee/redistier"
)

// newLeveeLoader leaves every defence at its default.
func newLeveeLoader[K comparable, V any](local levee.Config[K, V], o peer.Options, origin *peer.Origin[K, V]) *peer.Cache[K, V] {
	config := levee.LoaderConfig[K, V]{
		Name: "bench", Fetch: origin.Fetch, FetchMany: origin.FetchMany, TTL: o.TTL,
		Capacity: local.Capacity, Weigh: local.Weigh, Policy: local.Policy, OnRemove: local.OnRemove,
	}
	if o.NoLocal {
		config.Capacity = levee.Off
	}
	if o.Tags {
		config.Tags = tagger[K]()
	}
	if o.Guard {
		config.KnownKeys, config.KnownKeysEvery = knownKeys(origin.Known), longTTL
	}
	closeTier := func() {}
	if o.Redis != "" {
		client := redis.NewClient(&redis.Options{Addr: o.Redis})
		tier := peer.Must(redistier.New(client, redistier.Config{}))
		config.Tier = tier
		closeTier = func() {
			peer.Check(tier.Close())
			peer.Check(client.Close())
		}
	}
	l, ctx := peer.Must(levee.NewLoader(config)), context.Background()
	return &peer.Cache[K, V]{
		Get: func(k K) (V, bool) {
			v, err := l.Load(ctx, k)
			return v, err == nil
		},
		GetMany:         func(keys []K) int { return len(peer.Must(l.LoadMany(ctx, keys))) },
		Write:           func(k K, v V) { peer.Must(l.Write(ctx, k, func(context.Context) (V, error) { return v, nil })) },
		Delete:          func(k K) { peer.Check(l.Invalidate(ctx, k)) },
		InvalidateTagOf: func(k K) { peer.Check(l.InvalidateTags(ctx, config.Tags(k)...)) },
		Clear:           func() { peer.Check(l.Clear(ctx)) },
		Len:             func() int { return l.Len() },
		Stats:           func() { l.Stats() },
		Diagnose:        func() { l.Diagnose() },
		Close: func() {
			peer.Check(l.Close())
			closeTier()
		},
	}
}

// tagger gives each key one of a thousand tags.
func tagger[K comparable]() func(K) []string {
	seed, tags := maphash.MakeSeed(), make([][]string, 1000)
	for i := range tags {
		tags[i] = []string{"tenant:" + strconv.Itoa(i)}
	}
	return func(k K) []string { return tags[maphash.Comparable(seed, k)%uint64(len(tags))] }
}

func knownKeys[K any](keys []K) func(context.Context) iter.Seq2[K, error] {
	return func(context.Context) iter.Seq2[K, error] {
		return func(yield func(K, error) bool) {
			for _, k := range keys {
				if !yield(k, nil) {
					return
				}
			}
		}
	}
}

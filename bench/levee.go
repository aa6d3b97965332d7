package main

import (
	"time"

	"github.com/levee/levee"
	"github.com/levee/levee/bench/internal/peer"
)

var policies = map[string]levee.Policy{
	"adaptive": levee.Adaptive, "lru": levee.LRU, "fifo": levee.FIFO, "lifo": levee.LIFO, "lfu": levee.LFU,
}

func addLevee[K comparable, V any](makers map[string]peer.Maker[K, V]) {
	makers["levee"] = newLevee[K, V]
	makers["levee-lru"] = func(o peer.Options, origin *peer.Origin[K, V]) *peer.Cache[K, V] {
		o.Policy = "lru"
		return newLevee(o, origin)
	}
	makers["levee-no-tier"] = func(o peer.Options, origin *peer.Origin[K, V]) *peer.Cache[K, V] {
		o.Redis = ""
		return newLevee(o, origin)
	}
}

func newLevee[K comparable, V any](o peer.Options, origin *peer.Origin[K, V]) *peer.Cache[K, V] {
	config := levee.Config[K, V]{Capacity: int64(o.Budget(o.Capacity)), Policy: policies[o.Policy], TTL: o.TTL, IdleTTL: o.IdleTTL}
	if o.Weigh {
		config.Weigh = func(K, V) int64 { return peer.EntryWeight }
	}
	if o.OnRemove {
		config.OnRemove = func(K, V, levee.Cause) {}
	}
	if o.Loader {
		return newLeveeLoader(config, o, origin)
	}
	c := peer.Must(levee.New(config))
	return &peer.Cache[K, V]{
		Get:    func(k K) (V, bool) { return c.Get(k) },
		Peek:   func(k K) (V, bool) { return c.Peek(k) },
		Set:    func(k K, v V) { c.Set(k, v) },
		SetTTL: func(k K, v V, ttl time.Duration) { c.SetTTL(k, v, ttl) },
		Update: func(k K, v V) { c.Update(k, func(V, bool) (V, bool) { return v, true }) },
		Delete: func(k K) { c.Delete(k) },
		All: func() (n int) {
			for range c.All() {
				n++
			}
			return n
		},
		Clear:  func() { c.Clear() },
		Resize: func(n int) { peer.Check(c.Resize(int64(o.Budget(n)))) },
		Len:    func() int { return c.Len() },
		Stats:  func() { c.Stats() },
	}
}

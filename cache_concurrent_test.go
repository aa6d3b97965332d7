package levee_test

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee"
)

func cacheInParallel(work func(worker int)) {
	var group sync.WaitGroup
	for worker := range cacheWorkers {
		group.Go(func() { work(worker) })
	}
	group.Wait()
}

// Each key has one writer, which must always read its own last write, while
// the table grows and shrinks around it.
func TestCacheKeepsEveryKeyThroughGrowthAndShrinking(t *testing.T) {
	const own, visitors = 50, 1500
	cacheEachKind(t, func(t *testing.T, policy levee.Policy, kind cacheKind) {
		c := kind.make(t, levee.Config[int, int]{Capacity: cacheWorkers * (own + visitors), Policy: policy})
		cacheInParallel(func(worker int) {
			first := worker * (own + visitors)
			var last [own]int
			for i := range 2 * visitors {
				key := first + i%own
				if got, _ := c.Get(key); got != last[i%own] {
					t.Errorf("key %d has %d; its writer last set %d", key, got, last[i%own])
					return
				}
				c.Set(key, i+1)
				last[i%own] = i + 1
				if visitor := first + own + i%visitors; i < visitors {
					c.Set(visitor, 1)
				} else if _, found := c.Delete(visitor); !found {
					t.Errorf("key %d was lost", visitor)
					return
				}
			}
		})
		if c.Len() != cacheWorkers*own {
			t.Errorf("Len is %d; want %d", c.Len(), cacheWorkers*own)
		}
	})
}

func TestCacheUpdateIsAtomicAndCountersAreExact(t *testing.T) {
	const each = 2000
	cacheEachPolicy(t, func(t *testing.T, policy levee.Policy) {
		c := cacheNew(t, levee.Config[int, int]{Capacity: 2, Policy: policy})
		cacheInParallel(func(int) {
			for range each {
				c.Update(0, func(n int, _ bool) (int, bool) { return n + 1, true })
				c.Set(1, 1)
				c.Get(0)
				c.Get(1)
				c.Get(1)
				c.Get(2)
			}
		})
		const n = cacheWorkers * each
		if got, _ := c.Peek(0); got != n {
			t.Errorf("%d increments came to %d", n, got)
		}
		if got, want := c.Stats(), (levee.Stats{Hits: 3 * n, Misses: n, Sets: 2 * n}); got != want || got.HitRatio() != 0.75 {
			t.Errorf("Stats are %+v, with HitRatio %v; want %+v and 0.75", got, got.HitRatio(), want)
		}
	})
}

func TestCacheEvictsNothingWhileConcurrentWritersHaveRoom(t *testing.T) {
	const each = 500
	cacheEachPolicy(t, func(t *testing.T, policy levee.Policy) {
		c := cacheNew(t, levee.Config[int, int]{Capacity: cacheWorkers * each, Policy: policy})
		cacheInParallel(func(worker int) { cacheFill(c, worker*each, (worker+1)*each) })
		if c.Len() != cacheWorkers*each || c.Stats().Evictions != 0 {
			t.Fatalf("filled to capacity, it has %d entries after %d evictions", c.Len(), c.Stats().Evictions)
		}
		cacheInParallel(func(worker int) { cacheFill(c, (cacheWorkers+worker)*each, (cacheWorkers+worker+1)*each) })
		if c.Len() != cacheWorkers*each || c.Stats().Evictions != cacheWorkers*each {
			t.Fatalf("filled twice over, it has %d entries after %d evictions", c.Len(), c.Stats().Evictions)
		}
	})
}

func TestCacheReportsEachValueOnceUnderConcurrency(t *testing.T) {
	configs := map[string]levee.Config[int, int]{
		"plain":    {},
		"TTL":      {TTL: time.Second},
		"weighted": {IdleTTL: time.Second, Weigh: func(_, v int) int64 { return int64(v % 7) }},
	}
	cacheEachKind(t, func(t *testing.T, policy levee.Policy, kind cacheKind) {
		for name, config := range configs {
			config.Policy = policy
			synctest.Test(t, func(t *testing.T) { cacheCheckRemovals(t, name, kind, config) })
		}
	})
}

func cacheCheckRemovals(t *testing.T, name string, kind cacheKind, config levee.Config[int, int]) {
	const each, keys = 600, 24
	var c cacheOfInts
	var stored [cacheWorkers * each]bool
	var reports [cacheWorkers * each]atomic.Int32
	var causes [levee.Deleted + 1]atomic.Uint64
	config.Capacity = 16
	config.OnRemove = func(k, v int, cause levee.Cause) {
		reports[v].Add(1)
		causes[cause].Add(1)
		if got, found := c.Peek(k); k != v%keys || found && got == v {
			t.Errorf("%s: value %d was reported %v under key %d, which then had %d, %v", name, v, cause, k, got, found)
		}
	}
	c = kind.make(t, config)
	cacheInParallel(func(worker int) {
		random := rand.New(rand.NewPCG(1, uint64(worker)))
		for i, offset := range random.Perm(each) {
			value := worker*each + offset
			switch key, n := value%keys, random.IntN(100); {
			case n < 55:
				stored[value] = c.Set(key, value)
			case n < 65:
				stored[value] = c.SetTTL(key, value, time.Duration(n-56)*250*time.Millisecond)
			case n < 75:
				_, stored[value] = c.Update(key, func(int, bool) (int, bool) { return value, n > 66 })
			case n < 82:
				c.Delete(key)
			case n < 83:
				c.Clear()
			case n < 85:
				_ = c.Resize(int64(4 + value%20))
			default:
				c.Get(key)
			}
			if i%50 == 49 {
				time.Sleep(750 * time.Millisecond) // all wake together, at times with a sweep
			}
		}
	})
	synctest.Wait()
	if c.Weight() > c.Capacity() {
		t.Errorf("%s: at rest, Weight %d is over Capacity %d", name, c.Weight(), c.Capacity())
	}
	c.Clear()
	var sets uint64
	for v := range stored {
		want := int32(0)
		if stored[v] {
			want, sets = 1, sets+1
		}
		if got := reports[v].Load(); got != want {
			t.Fatalf("%s: value %d was reported %d times; want %d", name, v, got, want)
		}
	}
	evicted, expired := causes[levee.Evicted].Load(), causes[levee.Expired].Load()
	if s := c.Stats(); s.Sets != sets || s.Evictions != evicted || s.Expirations != expired {
		t.Errorf("%s: Stats are %+v; want %d sets, %d evictions and %d expirations", name, s, sets, evicted, expired)
	}
}

func TestCacheAllYieldsEachLastingKeyOnceAmidWrites(t *testing.T) {
	const lasting, passing = 1000, 8000
	cacheEachPolicy(t, func(t *testing.T, policy levee.Policy) {
		c := cacheNew(t, levee.Config[int, int]{Capacity: lasting + passing, Policy: policy})
		cacheFill(c, 0, lasting)
		// The loop itself makes the table grow, then shrink.
		for _, write := range []func(int){func(k int) { c.Set(k, k) }, func(k int) { c.Delete(k) }} {
			seen, next := map[int]int{}, lasting
			for k, v := range c.All() {
				if seen[k]++; seen[k] > 1 || v != k {
					t.Fatalf("key %d came %d times, with value %d", k, seen[k], v)
				}
				c.Set(next%lasting, next%lasting)
				for end := min(next+23, lasting+passing); next < end; next++ {
					write(next)
				}
			}
			for k := range lasting {
				if seen[k] == 0 {
					t.Fatalf("key %d never came", k)
				}
			}
		}
	})
}

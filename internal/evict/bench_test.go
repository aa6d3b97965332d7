package evict

import (
	"fmt"
	"testing"
)

// BenchmarkMiss replays Zipf traffic over ten times the capacity. Its time
// includes the hits between misses, and the test's own index.
func BenchmarkMiss(b *testing.B) {
	for _, capacity := range []int{256, 10_000, 1_000_000} {
		var keys []int
		for _, kind := range []Kind{Adaptive, FIFO} {
			b.Run(fmt.Sprintf("%s/%d", kindNames[kind], capacity), func(b *testing.B) {
				if keys == nil {
					keys = take(max(1<<20, 12*capacity), zipf(1, 0.99, 10*capacity))
				}
				c := newSim(kind, int64(capacity))
				c.replay(keys)
				for i := 0; b.Loop(); {
					for hit := true; hit; i++ {
						if i == len(keys) {
							i = 0
						}
						hit = c.load(keys[i], 1)
					}
				}
			})
		}
	}
}

// BenchmarkReplace times the policy alone, on keys that are never used again.
func BenchmarkReplace(b *testing.B) {
	for _, n := range []int{256, 10_000, 1_000_000} {
		for kind, name := range kindNames {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				p := New(Kind(kind), new(Marks))
				for key := range n {
					p.Add(hashOf(key), 1)
				}
				for key := n; b.Loop(); key++ {
					p.Replace(p.Victim(None), hashOf(-key), hashOf(key), 1)
				}
			})
		}
	}
}

func BenchmarkTrain(b *testing.B) {
	c := newSim(Adaptive, 1000)
	c.replay(take(100_000, zipf(1, 0.99, 10_000)))
	for m := c.policy.(*adaptive).model; b.Loop(); {
		m.train(0)
	}
}

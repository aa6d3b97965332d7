package main

import (
	"cmp"
	"context"
	"math"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A sample is what one turn of one cache measured.
type sample struct {
	cost          float64 // in the workload's unit; lower is better
	hitRatio      float64
	allocs, bytes float64    // an operation
	tails         [4]float64 // microseconds: p99.9 and maximum of Get, then of Set
}

// A turn measures one cache once.
type turn func(goroutines int) sample

// A contender is a cache that is ready to take turns.
type contender struct {
	name string
	turn turn
}

// interleave gives every contender a turn a round, starting each round with
// the next, so that drift in the machine's speed falls on all alike. It
// returns each one's median turn.
func interleave(contenders []contender, rounds, goroutines int) map[string]sample {
	samples := map[string][]sample{}
	for round := range rounds {
		for i := range contenders {
			c := contenders[(round+i)%len(contenders)]
			pprof.Do(context.Background(), pprof.Labels("cache", c.name), func(context.Context) {
				samples[c.name] = append(samples[c.name], c.turn(goroutines))
			})
		}
	}
	medians := map[string]sample{}
	for name, turns := range samples {
		slices.SortFunc(turns, func(a, b sample) int { return cmp.Compare(a.cost, b.cost) })
		medians[name] = turns[len(turns)/2]
	}
	return medians
}

// timed returns the wall time and the allocations of each operation of work.
func timed(work func() (operations int)) sample {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	n := float64(work())
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	return sample{
		cost:   float64(elapsed) / n,
		allocs: float64(after.Mallocs-before.Mallocs) / n,
		bytes:  float64(after.TotalAlloc-before.TotalAlloc) / n,
	}
}

// A feed deals an endless loop of keys to goroutines, a block at a time.
type feed[K any] struct {
	keys  []K
	block int
	dealt *atomic.Int64 // requests so far
}

func (f *feed[K]) next() []K {
	block := int64(f.block)
	start := (f.dealt.Add(block)/block - 1) % (int64(len(f.keys)) / block) * block
	return f.keys[start : start+block]
}

// run applies step to block after block for the duration, and to one at least.
func (f *feed[K]) run(goroutines int, duration time.Duration, step func([]K) (hits int)) (requests, hits int) {
	var group sync.WaitGroup
	var totalHits atomic.Int64
	first, start := f.dealt.Load(), time.Now()
	for g := range goroutines {
		group.Go(func() {
			n := 0
			for must := g == 0; must || time.Since(start) < duration; must = false {
				n += step(f.next())
			}
			totalHits.Add(int64(n))
		})
	}
	group.Wait()
	return int(f.dealt.Load() - first), int(totalHits.Load())
}

// liveHeap collects until the heap stops shrinking: a cache that was closed goes
// only once its goroutines have ended and its cleanups have run.
func liveHeap() float64 {
	least := uint64(math.MaxUint64)
	for steady := 0; steady < 2; steady++ {
		time.Sleep(5 * time.Millisecond)
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		if stats.HeapAlloc+1<<10 < least {
			steady = -1
		}
		least = min(least, stats.HeapAlloc)
	}
	return float64(least)
}

// readyHeap collects garbage and leaves, for so much work, free memory that the system has already
// mapped, as a running service has. Otherwise, with the collector paused, every
// allocation would pay for page faults.
func readyHeap(work time.Duration) {
	const bytesEachNanosecond = 2
	spare := make([]byte, min(work, time.Second/2)*bytesEachNanosecond)
	for i := 0; i < len(spare); i += os.Getpagesize() {
		spare[i] = 1
	}
	runtime.KeepAlive(spare)
	runtime.GC()
}

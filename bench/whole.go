package main

import (
	"runtime"
	"time"
)

// wholeTurn measures one pass over a whole cache, which it builds anew each turn.
func (f *fixture[K, V]) wholeTurn(w workload, name string) turn {
	probe := f.build(name)
	if probe == nil {
		return nil
	}
	probe.close()
	switch w.op {
	case opMemory, opEmpty:
		return func(int) sample { return f.memory(name, w.op) }
	case opGuard:
		return func(int) sample { return f.guard(name) }
	case opTailGrowth, opTailSweep, opTailClear, opTailHalve, opTailChurn:
		return func(int) sample { return f.tails(name, w.op) }
	}
	return func(int) sample {
		keys := f.keys(cold)
		runtime.GC()
		s := f.build(name)
		defer s.close()
		if w.op != opFill {
			s.fill(keys)
		}
		if w.op == opExpire {
			return f.expiryLag(s)
		}
		return timed(func() int {
			defer s.drain()
			return pass(w.op, s, keys)
		})
	}
}

// pass returns the number of entries that op dealt with.
func pass[K comparable, V any](op operation, s *subject[K, V], keys []K) int {
	switch op {
	case opFill:
		s.fill(keys)
	case opDeleteAll:
		for _, k := range keys {
			s.Delete(k)
		}
	case opAll:
		return s.All()
	case opClear:
		s.Clear()
	case opHalve:
		s.Resize(max(len(keys)/2, 1))
		return len(keys) - len(keys)/2
	default:
		panic("not an operation on a whole cache")
	}
	return len(keys)
}

// memory returns the bytes of an empty cache, or of an entry after churn.
func (f *fixture[K, V]) memory(name string, op operation) sample {
	if op == opMemory {
		f.keys(arrivals) // made now, so that they are not weighed
		f.keys(wide)
		f.keys(unseen)
	}
	before := liveHeap()
	s := f.build(name)
	defer s.close()
	defer runtime.KeepAlive(s)
	if op == opEmpty {
		return sample{cost: max(liveHeap()-before, 1)}
	}
	// Turn the contents over first, so that any record of evicted keys is full.
	keys := f.keys(unseen)
	s.apply(keys[:min(2*f.shape.size, len(keys))], readThrough(s.Cache, f.values[0]))
	f.warm(s)
	return sample{cost: (liveHeap() - before) / float64(s.Len())}
}

// guard times a Bloom guard from nothing until it turns an absent key away.
func (f *fixture[K, V]) guard(name string) sample {
	f.keys(cold)
	absent := f.keys(unseen)
	runtime.GC()
	var s *subject[K, V]
	defer func() { s.close() }()
	return timed(func() int {
		s = f.build(name)
		next := 0
		await("the guard", func() bool {
			next++
			_, found := s.Get(absent[next])
			return !found
		})
		return f.shape.size
	})
}

// expiryLag is the milliseconds from the last deadline until an idle cache is empty.
func (f *fixture[K, V]) expiryLag(s *subject[K, V]) sample {
	deadline := time.Now().Add(f.options.TTL)
	time.Sleep(f.options.TTL)
	await("expiry", func() bool { return s.Len() == 0 })
	return sample{cost: time.Since(deadline).Seconds() * 1000}
}

func await(what string, done func() bool) {
	for start := time.Now(); !done(); time.Sleep(200 * time.Microsecond) {
		if time.Since(start) > time.Minute {
			panic("waited a minute for " + what)
		}
	}
}

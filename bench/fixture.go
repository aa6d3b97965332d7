package main

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/bench/internal/peer"
)

// A state is what a cache holds before it is measured.
type state uint8

const (
	unbuilt state = iota // the workload builds a cache of its own each turn
	filled               // the resident keys
	churned              // full, and has been evicting
)

// A fixture has the keys and the caches of one shape. Workloads that follow one
// another, and need the same options and state, share its caches.
type fixture[K comparable, V any] struct {
	*session
	shape   shape
	values  [2]V
	makers  map[string]peer.Maker[K, V]
	keySets map[sequence]func() []K

	options peer.Options
	state   state
	built   map[string]*subject[K, V]
}

// A subject is one cache with its origin.
type subject[K comparable, V any] struct {
	*peer.Cache[K, V]
	origin *peer.Origin[K, V]
	loader bool
	// How far it has come in each sequence. A later workload goes on from
	// there, since requests that are replayed would all hit.
	dealt [sequences]atomic.Int64
}

func (s *subject[K, V]) drain() {
	if s.Drain != nil {
		s.Drain()
	}
}

func (s *subject[K, V]) close() {
	if s.Close != nil {
		s.Close()
	}
}

// apply drains as it goes, since some caches drop writes when they fall behind.
func (s *subject[K, V]) apply(keys []K, step func([]K) int) {
	for block := range slices.Chunk(keys, 1024) {
		step(block)
		s.drain()
	}
}

func (s *subject[K, V]) fill(keys []K) {
	switch {
	case s.GetMany != nil:
		s.apply(keys, s.GetMany)
	case s.loader:
		s.apply(keys, reads(s.Get))
	default:
		s.apply(keys, writes(s.Set, [2]V{s.origin.Value, s.origin.Value}))
	}
}

// measureShape returns the function that runs workloads on these types.
func measureShape[K comparable, V any](keysOf func([]uint32) []K, values [2]V) func(*session, shape, []workload, []int) {
	return func(s *session, sh shape, workloads []workload, goroutines []int) {
		f := &fixture[K, V]{session: s, shape: sh, values: values, makers: peer.Makers[K, V]()}
		addLevee(f.makers)
		f.keySets = map[sequence]func() []K{}
		for seq := range sequences {
			f.keySets[seq] = sync.OnceValue(func() []K { return keysOf(s.ranks(seq, sh.size)) })
		}
		defer f.release()
		for _, w := range workloads {
			f.measure(w, goroutines)
		}
	}
}

func (f *fixture[K, V]) keys(s sequence) []K { return f.keySets[s]() }

func (f *fixture[K, V]) measure(w workload, goroutines []int) {
	options, ok := f.optionsFor(w, f.shape)
	if !ok {
		return
	}
	if options != f.options || w.state != f.state {
		f.release()
		f.options, f.state = options, w.state
	}
	names := slices.DeleteFunc(w.caches(), func(name string) bool { return f.makers[name] == nil || !f.wants(name) })
	if w.state != unbuilt {
		f.prepare(names)
	}
	var contenders []contender
	for _, name := range names {
		if t := f.turnOf(w, name); t != nil {
			contenders = append(contenders, contender{name, t})
		}
	}
	if len(contenders) == 0 || contenders[0].name != w.subject() {
		return
	}
	if w.state == unbuilt {
		goroutines = []int{1}
	}
	readyHeap(time.Duration(f.rounds) * f.turnLength)
	for _, g := range goroutines {
		f.record(w, row{cell{f.shape, g}, interleave(contenders, f.roundsOf(w, f.shape.size), g)})
	}
}

// build returns an empty cache, or nil if the library lacks an option.
func (f *fixture[K, V]) build(name string) *subject[K, V] {
	origin := &peer.Origin[K, V]{Value: f.values[0]}
	if f.options.Guard {
		origin.Known = f.keys(cold)
	}
	c := f.makers[name](f.options, origin)
	if c == nil {
		return nil
	}
	return &subject[K, V]{Cache: c, origin: origin, loader: f.options.Loader}
}

// prepare brings the caches that are not yet built to the fixture's state.
func (f *fixture[K, V]) prepare(names []string) {
	var group sync.WaitGroup
	cores := make(chan struct{}, runtime.GOMAXPROCS(0))
	for _, name := range names {
		if f.built[name] != nil {
			continue
		}
		s := f.build(name)
		if s == nil {
			continue
		}
		f.built[name] = s
		cores <- struct{}{}
		group.Go(func() {
			defer func() { <-cores }()
			switch {
			case f.state == filled:
				s.fill(f.keys(resident))
			case s.loader:
				s.fill(f.keys(cold))
			default:
				f.warm(s)
			}
		})
	}
	group.Wait()
}

// warm fills a cache as churn would, and then churns it.
func (f *fixture[K, V]) warm(s *subject[K, V]) {
	s.fill(f.keys(arrivals))
	keys := f.keys(wide)
	n := min(max(2*f.shape.size, 300_000), len(keys))
	s.apply(keys[:n], readThrough(s.Cache, f.values[0]))
	s.dealt[wide].Store(int64(n))
}

func (f *fixture[K, V]) release() {
	for _, s := range f.built {
		s.close()
	}
	if f.options.Redis != "" {
		peer.Check(f.redis.Servers[0].Admin.FlushAll(context.Background()).Err())
	}
	f.built = map[string]*subject[K, V]{}
	runtime.GC()
}

// turnOf returns nil if the cache lacks what the workload needs.
func (f *fixture[K, V]) turnOf(w workload, name string) turn {
	if w.state == unbuilt {
		return f.wholeTurn(w, name)
	}
	if s := f.built[name]; s != nil {
		return f.steadyTurn(w, s)
	}
	return nil
}

// Package nest tracks loads that are made from inside fetches, across every
// loader of the process, and refuses a wait that would close a cycle.
//
// The graph has an edge from a fetch to each flight that it waits for, and from
// a flight to the fetch that serves it. A flight gets its fetch before that fetch
// runs, and so before the fetch has edges. Only Wait can therefore close a cycle,
// and it looks for one under the package's mutex, which is a leaf.
package nest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/levee/levee/internal/clock"
	"github.com/levee/levee/internal/slots"
)

var graph sync.Mutex

// running counts the fetches of the process that have begun and not ended.
var running atomic.Int64

// Fetch is one call to the origin, and the context that the call is given.
type Fetch struct {
	context.Context
	Pool *slots.Pool
	Slot slots.Slot
	// Began and Clock give the fetch's age. Loaders do not share a clock.
	Began int64
	Clock *clock.Clock

	waits []*Flight // guarded by graph
}

// Flight is a result that fetches may wait for.
type Flight struct {
	fetch  atomic.Pointer[Fetch]
	behind atomic.Pointer[Flight]
}

type fetchKey struct{}

// Begin and End enclose the call to the origin.
func Begin() { running.Add(1) }

// End follows Begin.
func End() { running.Add(-1) }

// Within reports whether ctx may be that of a running fetch. While there is none,
// it spares a hit the walk through the context's values.
func Within(ctx context.Context) bool { return running.Load() != 0 && From(ctx) != nil }

// From returns the fetch that ctx was derived from, or nil.
func From(ctx context.Context) *Fetch {
	f, _ := ctx.Value(fetchKey{}).(*Fetch)
	return f
}

// Value implements context.Context.
func (f *Fetch) Value(key any) any {
	if key == (fetchKey{}) {
		return f
	}
	return f.Context.Value(key)
}

// String keeps fmt from printing the fields.
func (f *Fetch) String() string { return "levee.fetch" }

// Age returns the nanoseconds since the fetch began.
func (f *Fetch) Age() int64 { return f.Clock.Now() - f.Began }

// Serve records that f, which is about to run, will produce the flight's result.
func (f *Fetch) Serve(flight *Flight) { flight.fetch.Store(f) }

// Served reports whether the flight's fetch has begun.
func (flight *Flight) Served() bool { return flight.fetch.Load() != nil }

// Follow records that the flight may have to wait for an earlier one, which holds
// the lease of its key. It is for a flight that nobody waits for yet.
func (flight *Flight) Follow(earlier *Flight) { flight.behind.Store(earlier) }

// Land records that the flight waits for nothing any more.
func (flight *Flight) Land() {
	if flight.behind.Load() != nil {
		flight.behind.Store(nil)
	}
}

// Wait records that f waits for flight, until EndWait. If the flight itself waits
// for f, it records nothing and returns false.
func (f *Fetch) Wait(flight *Flight) bool {
	graph.Lock()
	defer graph.Unlock()
	if flight.reaches(f, map[*Fetch]bool{}) {
		return false
	}
	f.waits = append(f.waits, flight)
	return true
}

// Blocks reports whether the flight waits for f.
func (f *Fetch) Blocks(flight *Flight) bool {
	graph.Lock()
	defer graph.Unlock()
	return flight.reaches(f, map[*Fetch]bool{})
}

// EndWait ends a Wait.
func (f *Fetch) EndWait(flight *Flight) {
	graph.Lock()
	defer graph.Unlock()
	i := slices.Index(f.waits, flight)
	f.waits = slices.Delete(f.waits, i, i+1)
}

func (flight *Flight) reaches(target *Fetch, seen map[*Fetch]bool) bool {
	f := flight.fetch.Load()
	if f == target {
		return true
	}
	if f == nil {
		earlier := flight.behind.Load()
		return earlier != nil && earlier.reaches(target, seen)
	}
	if seen[f] {
		return false
	}
	seen[f] = true
	return slices.ContainsFunc(f.waits, func(next *Flight) bool { return next.reaches(target, seen) })
}

package levee

import (
	"context"
	"sync/atomic"

	"github.com/levee/levee/internal/clock"
	"github.com/levee/levee/internal/deadline"
	"github.com/levee/levee/internal/diagnose"
	"github.com/levee/levee/internal/index"
	"github.com/levee/levee/internal/nest"
	"github.com/levee/levee/internal/slots"
)

// flight is the getting of one key, shared by all who want it meanwhile.
type flight[K comparable, V any] struct {
	key    K
	hash   uint32
	trip   *trip[K, V]
	held   *record[K] // of the value that it is to replace, or nil
	filing *index.Filing[label, K]
	shared *sharedRead[K, V] // nil without a tier
	node   nest.Flight
	lapse  bool        // it counts in Loader.lapses
	fenced atomic.Bool // an invalidation has detached it

	// The trip's goroutine writes result, which others read only if it is what landed.
	result result[K, V]

	// Guarded by Loader.mu until the flight has landed, and constant afterwards.
	readers int
	landed  landing
	outcome diagnose.Outcome
	err     error
	done    chan struct{}
}

// landing says who ended a flight.
type landing uint8

const (
	notLanded landing = iota
	landedWithResult
	landedByAbort
)

// trip is the flights that one load started. They share a goroutine, a deadline,
// a place in the queue and, with FetchMany, a fetch.
type trip[K comparable, V any] struct {
	flights []*flight[K, V]
	began   int64
	class   slots.Class // as it began; claim has what it has risen to
	many    bool        // FetchMany serves it
	strict  bool        // as in request
	lapsed  bool        // one of its flights counts in Loader.lapses

	scope deadline.Scope[*trip[K, V]]
	ctx   context.Context // scope, with what Context added
	claim slots.Claim

	open    int         // flights that have not landed; guarded by Loader.mu
	aborted atomic.Bool // set under Loader.mu

	// Room for a trip of one key, which so takes one allocation.
	only     flight[K, V]
	onlyList [1]*flight[K, V]
	onlyCall nest.Fetch
}

func (t *trip[K, V]) refresh() bool { return t.class == slots.Refresh }

// board puts each open want on a flight, and starts the flights that are new.
func (l *Loader[K, V]) board(r *request, wants []want[K, V]) {
	var t *trip[K, V]
	class := slots.Load
	if r.parent != nil {
		class = slots.Nested
	}
	l.mu.Lock()
	for i := range wants {
		w := &wants[i]
		// A flight may have landed since lookUp. It did so under this lock, so
		// there is either an entry or a flight, and never a second fetch.
		if w.state != wantOpen || l.answerLocally(r, w) {
			continue
		}
		if l.closed.Load() {
			w.fail(ErrClosed, countMisses)
			continue
		}
		f := l.flightsOf(w.held.record)[w.key]
		if f != nil {
			l.slots.Raise(&f.trip.claim, class)
		}
		lapse := w.lapsed && l.mayFallBack(r, w, r.now)
		w.joined = f != nil && l.mayJoin(r, w, f)
		switch {
		case w.joined:
			l.counts.Add(countCoalesced, 1)
		case f != nil && r.parent != nil && r.parent.Blocks(&f.node):
			// A flight in its place would outlive the cycle, and go round it again.
			l.events.cycles.Add(1)
			w.fail(ErrCycle, countMisses)
			continue
		case lapse && !l.mayRefetchLapsed(t):
			l.counts.Add(countStaleFallbacks, 1)
			w.answer(w.held.value, countValueHits)
			continue
		default:
			if t == nil {
				t = l.newTrip(r, class)
			}
			f = l.newFlight(r, t, w)
			if lapse && (!t.many || !t.lapsed) {
				f.lapse, t.lapsed = true, true
				l.lapses++
			}
		}
		f.readers++
		w.flight, w.by, w.state = f, countMisses, wantWaiting
	}
	l.mu.Unlock()
	l.launch(r, t)
}

// mayJoin reports whether f's result will be recent enough for w.
func (l *Loader[K, V]) mayJoin(r *request, w *want[K, V], f *flight[K, V]) bool {
	if f.landed != notLanded {
		return false // see holdOffRefresh
	}
	if r.strict {
		return f.trip.strict && f.trip.began >= r.since
	}
	return l.trusts(r, w, f.trip.began)
}

// mayRefetchLapsed holds the refetches that an outage of the tier causes to a
// quarter of the slots. The trip t, which may be nil, would make the next.
func (l *Loader[K, V]) mayRefetchLapsed(t *trip[K, V]) bool {
	return l.cfg.MaxFetches == 0 || l.lapses < max(1, l.cfg.MaxFetches/4) || t != nil && t.many && t.lapsed
}

// refresh starts a flight, which nobody waits for, for each want that is due.
func (l *Loader[K, V]) refresh(r *request, wants []want[K, V]) {
	due := false
	for i := range wants {
		if w := &wants[i]; w.due {
			w.names, due = l.namesOf(w.key), true
		}
	}
	if !due {
		return
	}
	var t *trip[K, V]
	l.mu.Lock()
	for i := range wants {
		w := &wants[i]
		if w.due && !l.closed.Load() && l.stillDue(r, w) {
			if t == nil {
				t = l.newTrip(r, slots.Refresh)
			}
			l.newFlight(r, t, w)
			l.events.refreshes.Add(1)
		}
		w.due = false
	}
	l.mu.Unlock()
	l.launch(r, t)
}

// stillDue reports whether nobody has refreshed w's value, or begun to, since it was served.
func (l *Loader[K, V]) stillDue(r *request, w *want[K, V]) bool {
	if f := l.flightsOf(w.held.record)[w.key]; f != nil {
		return f.landed != notLanded && r.now >= f.held.retryAt.Load() // see holdOffRefresh
	}
	if e := l.values.Find(w.key); e != nil {
		return e.Value().record == w.held.record && r.now >= w.held.retryAt.Load()
	}
	return w.handed
}

// flightsOf returns the table of a flight that is to replace held, which may be nil.
func (l *Loader[K, V]) flightsOf(held *record[K]) map[K]*flight[K, V] {
	if held != nil && l.cfg.Capacity == 0 {
		return l.renewals
	}
	return l.flights
}

func (l *Loader[K, V]) newTrip(r *request, class slots.Class) *trip[K, V] {
	t := &trip[K, V]{
		began:  r.now,
		many:   l.cfg.Fetch == nil || r.batch && l.cfg.FetchMany != nil,
		class:  class,
		strict: r.strict,
	}
	t.flights, t.ctx = t.onlyList[:0], &t.scope
	t.claim.Start(class)
	l.deadlines.Begin(&t.scope, t, r.now)
	return t
}

// newFlight adds w's key to t. A flight that the key already has is replaced:
// it goes on for its waiters, but is not stored.
func (l *Loader[K, V]) newFlight(r *request, t *trip[K, V], w *want[K, V]) *flight[K, V] {
	f := &t.only
	if len(t.flights) > 0 {
		f = new(flight[K, V])
	}
	f.key, f.hash, f.trip, f.held, f.done = w.key, w.hash, t, w.held.record, make(chan struct{})
	if f.held != nil {
		f.held.retryAt.Store(clock.Never)
	}
	f.filing = l.file(w.key, &w.names)
	if l.fleet != nil {
		f.shared = l.newSharedRead(r, t, w)
	}
	flights := l.flightsOf(f.held)
	if replaced := flights[w.key]; replaced != nil && replaced.landed == notLanded {
		f.node.Follow(&replaced.node)
	} else if replaced != nil {
		f.held.failures = replaced.held.failures // see holdOffRefresh
	}
	flights[w.key] = f
	t.flights = append(t.flights, f)
	t.open++
	l.airborne++
	return f
}

// launch starts t, if there is one.
func (l *Loader[K, V]) launch(r *request, t *trip[K, V]) {
	if t != nil && (l.cfg.Context == nil || l.carryContext(r.ctx, t)) {
		l.crew.Go(t)
	}
}

// carryContext runs Context, and fails the trip if that panics. It runs in the
// caller's goroutine: some frameworks reuse a context once its request is over.
func (l *Loader[K, V]) carryContext(caller context.Context, t *trip[K, V]) (ok bool) {
	defer func() {
		if !ok {
			l.fail(t.flights, l.panicked(recover()))
		}
	}()
	if ctx := l.cfg.Context(caller, t.ctx); ctx != nil {
		t.ctx = ctx
	}
	return true
}

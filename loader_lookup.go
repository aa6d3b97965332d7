package levee

import (
	"context"

	"github.com/levee/levee/internal/clock"
	"github.com/levee/levee/internal/nest"
)

// mayHit reports whether this caller may be served any fresh entry. It must come
// before the entry is looked up: trust that was proved afterwards may be the
// very proof that the entry has been invalidated.
func (l *Loader[K, V]) mayHit(ctx context.Context, now int64) bool {
	return l.lagging.Load() == 0 || l.mayLag(ctx, now)
}

func (l *Loader[K, V]) mayLag(ctx context.Context, now int64) bool {
	return l.trusted(now) && !nest.Within(ctx)
}

func (l *Loader[K, V]) trusted(now int64) bool { return l.fleet == nil || l.fleet.Trusted(now) }

// hitter returns a function that finds a key's item, and counts a hit, if it is
// short of its refresh point. Called at once, it is inlined: see table.Finder.
func (l *Loader[K, V]) hitter() func(key K, now int64) *item[K, V] {
	return func(key K, now int64) *item[K, V] {
		e, hash := l.values.Finder()(key)
		if e == nil {
			return nil
		}
		it := e.Ref()
		if now >= it.refreshAt {
			return nil
		}
		if !l.values.Heard(e) {
			l.values.Use(e)
		}
		if n := l.counts.Add(countValueHits, 1); l.monitor.Wants(hash, n, now) {
			l.monitor.Hit(key, hash, it.weight, n, now)
		}
		return it
	}
}

// request is one round of one call of Load or LoadMany.
type request struct {
	ctx          context.Context
	batch, first bool
	now          int64
	trusted      bool        // every entry and flight may be served
	proof        int64       // otherwise: when the latest proof began
	parent       *nest.Fetch // the fetch that this load is nested in
	// A strict load takes nothing that was read before its parent began, at since.
	strict bool
	since  int64
}

func (l *Loader[K, V]) newRequest(ctx context.Context, batch, first bool) request {
	r := request{ctx: ctx, batch: batch, first: first, parent: nest.From(ctx)}
	var age int64
	if r.strict = r.parent != nil && l.lagging.Load() > 0; r.strict {
		age = r.parent.Age() // before now, so that since errs on the late side
	}
	r.now = l.clock().Now()
	r.since = r.now - age
	if r.trusted = l.trusted(r.now); !r.trusted {
		r.proof = l.fleet.Proof()
	}
	return r
}

// want is one key of a load.
type want[K comparable, V any] struct {
	key    K
	value  V
	err    error
	absent bool // err is a not-found

	state wantState
	by    int // the counter that says how this round dealt with it

	held   item[K, V] // the newest value known, servable or not; no record if none
	handed bool       // held came from the tier in the last round
	lapsed bool       // held may be behind an invalidation
	due    bool       // held was served, and needs a refresh

	hash   uint32
	names  names
	flight *flight[K, V]
	joined bool // somebody else started that flight
}

type wantState uint8

const (
	wantOpen     wantState = iota
	wantWaiting            // for its flight
	wantAnswered           // but not yet counted
	wantDone
)

func (w *want[K, V]) answer(value V, by int) { w.value, w.by, w.state = value, by, wantAnswered }

func (w *want[K, V]) fail(err error, by int) { w.err, w.by, w.state = err, by, wantAnswered }

func (w *want[K, V]) deny(by int) {
	w.fail(ErrNotFound, by)
	w.absent = true
}

// lookUp answers what it can in process, and reports whether any want is still open.
func (l *Loader[K, V]) lookUp(r *request, wants []want[K, V]) (open bool) {
	for i := range wants {
		w := &wants[i]
		if w.state != wantOpen {
			continue
		}
		if l.answerLocally(r, w) {
			continue
		}
		if unequal(w.key) {
			w.fail(errUnequalKey, countMisses)
			continue
		}
		w.names = l.namesOf(w.key)
		if w.held.record == nil && l.guardDenies(r, w) {
			w.deny(countGuardHits)
		} else if err := r.ctx.Err(); err != nil {
			w.fail(err, countMisses)
		} else {
			open = true
		}
	}
	return open
}

func unequal[K comparable](key K) bool {
	same := key
	return key != same
}

// answerLocally answers w from a value or a negative entry, if one may be served.
// It calls nothing of the user's, so board can repeat it under the lock.
func (l *Loader[K, V]) answerLocally(r *request, w *want[K, V]) bool {
	if w.handed && l.serveHeld(r, w) {
		return true
	}
	held, hash := l.values.Finder()(w.key)
	if w.hash = hash; r.strict {
		return false
	}
	if held != nil {
		w.held, w.handed = held.Value(), false
		w.lapsed = !l.trusts(r, w, w.held.asOf)
		if w.lapsed || !l.serveHeld(r, w) {
			return false
		}
		l.values.Use(held)
		return true
	}
	if !w.handed {
		w.held, w.lapsed = item[K, V]{}, false
	}
	e := l.absences.Find(w.key)
	if e == nil || r.now >= e.Value().expires || !l.trusts(r, w, e.Value().asOf) {
		return false
	}
	l.absences.Use(e)
	w.deny(countNegativeHits)
	return true
}

// trusts reports whether what was read at asOf may be served, however far behind the log is.
func (l *Loader[K, V]) trusts(r *request, w *want[K, V], asOf int64) bool {
	return r.trusted || l.fleet.Trusts(r.now, max(r.proof, asOf), uint64(w.hash)*0x9E3779B97F4A7C15)
}

// serveHeld answers w with its held value, if that is fresh or may be served stale.
func (l *Loader[K, V]) serveHeld(r *request, w *want[K, V]) bool {
	held := &w.held
	if r.now >= held.expires {
		if r.parent != nil || r.now >= clock.After(held.expires, l.cfg.StaleWhileRevalidate) {
			return false
		}
		l.counts.Add(countStaleHits, 1)
	}
	w.due = r.now >= held.refreshAt && r.now >= held.retryAt.Load()
	w.answer(held.value, countValueHits)
	return true
}

// mayFallBack reports whether StaleIfError lets w have its held value.
func (l *Loader[K, V]) mayFallBack(r *request, w *want[K, V], now int64) bool {
	return l.cfg.StaleIfError > 0 && r.parent == nil && w.held.record != nil &&
		now < clock.After(w.held.expires, l.cfg.StaleIfError)
}

// tally counts each load once, as a hit or a miss, and tells the monitor.
func (l *Loader[K, V]) tally(r *request, wants []want[K, V]) {
	for i := range wants {
		w := &wants[i]
		if w.state == wantAnswered {
			w.state = wantDone
		}
		if !r.first {
			continue
		}
		if n := l.counts.Add(w.by, 1); w.by != countMisses && l.monitor.Wants(w.hash, n, r.now) {
			var weight int64
			if w.by == countValueHits {
				weight = w.held.weight
			}
			l.monitor.Hit(w.key, w.hash, weight, n, r.now)
		}
	}
}

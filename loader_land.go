package levee

import (
	"errors"
	"time"

	"github.com/levee/levee/internal/diagnose"
	"github.com/levee/levee/internal/life"
	"github.com/levee/levee/internal/slots"
)

// land stores the results of some flights of one trip, and wakes their waiters.
// It drops the result of a flight that was aborted meanwhile.
func (l *Loader[K, V]) land(flights []*flight[K, V], now int64) {
	t := flights[0].trip
	var gone removals[K, V]
	private := t.class == slots.Load // no load waits but the caller's that started them
	l.mu.Lock()
	for _, f := range flights {
		private = private && f.readers == 1
		if f.lapse {
			l.lapses--
		}
		if f.landed != notLanded {
			continue
		}
		r := &f.result
		attached := l.conclude(f, landedWithResult, r.err, r.absent, now)
		if attached && (r.err == nil || r.absent) && !f.shared.refused() {
			l.keep(f.key, r, f.filing, now, &gone)
			if f.readers > 1 { // the policy would otherwise take a popular key for one used once
				if e := l.values.Find(f.key); e != nil {
					l.values.Use(e)
				}
			}
		} else {
			l.index.Remove(f.filing)
		}
	}
	over := t.open == 0
	if l.airborne -= len(flights); l.airborne == 0 && l.grounded != nil {
		close(l.grounded)
	}
	l.mu.Unlock()

	if over {
		t.scope.End()
	}
	// A load that evicts returns after OnRemove, as Set does. No other may wait for
	// it: OnRemove may be slow, or load a key whose fetch waits for these flights.
	if private {
		defer l.wake(flights, landedWithResult, now)
	} else {
		l.wake(flights, landedWithResult, now)
	}
	l.notify(&gone)
}

// abort fails those of t's flights that have not landed, and frees their keys.
// A fetch that is running keeps its slot until it returns.
func (l *Loader[K, V]) abort(t *trip[K, V], err error) {
	now := l.clock().Now()
	l.mu.Lock()
	t.aborted.Store(true)
	for _, f := range t.flights {
		if f.landed != notLanded {
			continue
		}
		err := err
		if errors.Is(err, errTimeout) && f.queued() {
			err = ErrOverloaded
		}
		l.conclude(f, landedByAbort, err, false, now)
		l.index.Remove(f.filing)
	}
	l.mu.Unlock()
	t.scope.End()
	if l.fleet != nil {
		l.fleet.Abandon(itemsOf(t.flights))
	}
	l.wake(t.flights, landedByAbort, now)
}

// queued reports whether all that f lacks is a slot.
func (f *flight[K, V]) queued() bool {
	return !f.node.Served() && (f.shared == nil || f.shared.owned.Load())
}

// conclude records how f ended, and reports whether it was still its key's flight.
// The lock must be held.
func (l *Loader[K, V]) conclude(f *flight[K, V], by landing, err error, absent bool, now int64) (attached bool) {
	f.landed, f.err, f.outcome = by, err, l.countOutcome(err, absent, by == landedWithResult && f.result.failed)
	f.trip.open--
	f.node.Land()

	// If the held value stays, its next refresh waits.
	var retryAt int64
	if f.held != nil {
		f.held.failures++
		retryAt = life.RetryAt(now, l.cfg.TTL, f.held.failures)
		f.held.retryAt.Store(retryAt)
	}
	flights := l.flightsOf(f.held)
	if flights[f.key] != f {
		return false
	}
	if f.trip.refresh() && l.cfg.Capacity == 0 && err != nil && !absent && !l.closed.Load() {
		l.holdOffRefresh(f, time.Duration(retryAt-now))
	} else {
		delete(flights, f.key)
	}
	return true
}

// holdOffRefresh backs off in a loader that has no entry to note it in: the failed
// flight stays where the next refresh would go. It outstays the pause, so that the
// next can take over its count of failures.
func (l *Loader[K, V]) holdOffRefresh(f *flight[K, V], pause time.Duration) {
	time.AfterFunc(2*pause, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.renewals[f.key] == f {
			delete(l.renewals, f.key)
		}
	})
}

// countOutcome counts how a flight ended.
func (l *Loader[K, V]) countOutcome(err error, absent, failed bool) diagnose.Outcome {
	switch {
	case err == nil:
		return diagnose.Found
	case absent:
		l.events.notFounds.Add(1)
		return diagnose.Absent
	case failed:
		l.events.fetchErrors.Add(1)
	case errors.Is(err, ErrOverloaded):
		l.events.overloads.Add(1)
		return diagnose.Refused
	case errors.Is(err, errTimeout):
		l.events.timeouts.Add(1)
	}
	return diagnose.Failed
}

// wake releases the waiters of the flights that landed in that way.
func (l *Loader[K, V]) wake(flights []*flight[K, V], by landing, now int64) {
	for _, f := range flights {
		if f.landed != by {
			continue
		}
		report := diagnose.Flight{Hash: f.hash, Readers: f.readers, Outcome: f.outcome, Began: f.trip.began, Ended: now}
		if by == landedWithResult {
			report.Shared = f.shared.hit()
			if f.outcome == diagnose.Found && f.result.record != nil {
				report.Weight, report.Expires = f.result.weight, f.result.expires
			}
		}
		l.monitor.Landed(f.key, report)
		close(f.done)
		if f.trip.refresh() && f.err != nil && f.outcome != diagnose.Absent && !l.closed.Load() {
			l.warn("levee: a refresh failed", f.err)
		}
	}
}

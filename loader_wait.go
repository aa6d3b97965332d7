package levee

import (
	"context"
	"errors"
	"time"

	"github.com/levee/levee/internal/clock"
	"github.com/levee/levee/internal/diagnose"
)

// await waits for the wants' flights, and reports whether any must go round again.
func (l *Loader[K, V]) await(r *request, wants []want[K, V]) (again bool) {
	if parent := r.parent; parent != nil {
		parent.Pool.Lend(&parent.Slot)
		defer parent.Pool.Reclaim(r.ctx, &parent.Slot)
	}
	for i := range wants {
		if w := &wants[i]; w.state == wantWaiting {
			w.state = wantDone
			l.awaitFlight(r, w)
			again = again || w.state == wantOpen
		}
	}
	return again
}

func (l *Loader[K, V]) awaitFlight(r *request, w *want[K, V]) {
	f := w.flight
	if r.parent != nil {
		if !r.parent.Wait(&f.node) {
			l.events.cycles.Add(1)
			w.err = ErrCycle
			return
		}
		defer r.parent.EndWait(&f.node)
	}
	if l.cfg.SoftTimeout > 0 && l.mayFallBack(r, w, r.now) && l.outlastsSoftTimeout(r.ctx, f) && l.fallBack(r, w) {
		return
	}
	if w.err = wait(r.ctx, f.done); w.err != nil {
		return
	}
	switch {
	case f.outcome == diagnose.Failed || f.outcome == diagnose.Refused:
		if errors.Is(f.err, ErrClosed) && l.closed.Load() || !l.fallBack(r, w) {
			w.err = f.err
		}
	case f.shared != nil && l.reopen(r, w):
		w.state = wantOpen
	default:
		w.value, w.err, w.absent = f.result.value, f.err, f.result.absent
	}
}

// wait returns nil once done is closed, even if ctx has ended too.
func wait(ctx context.Context, done <-chan struct{}) error {
	cancelled := ctx.Done()
	if cancelled == nil {
		<-done
		return nil
	}
	select {
	case <-done:
		return nil
	case <-cancelled:
	}
	select {
	case <-done:
		return nil
	default:
		return ctx.Err()
	}
}

// outlastsSoftTimeout waits until f has run for SoftTimeout, and reports whether
// it still runs and the caller still waits.
func (l *Loader[K, V]) outlastsSoftTimeout(ctx context.Context, f *flight[K, V]) bool {
	if left := clock.After(f.trip.began, l.cfg.SoftTimeout) - l.clock().Now(); left > 0 {
		timer := time.NewTimer(time.Duration(left))
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-f.done:
		case <-ctx.Done():
			return false
		}
	}
	select {
	case <-f.done:
		return false
	default:
		return true
	}
}

// fallBack gives w its held value, if StaleIfError allows and it has not been invalidated.
func (l *Loader[K, V]) fallBack(r *request, w *want[K, V]) bool {
	if w.flight.fenced.Load() || !l.mayFallBack(r, w, l.clock().Now()) {
		return false
	}
	l.counts.Add(countStaleFallbacks, 1)
	w.value = w.held.value
	return true
}

package levee

import (
	"context"

	"github.com/levee/levee/internal/fleet"
	"github.com/levee/levee/internal/index"
)

// Write runs write, which commits a change to the origin and returns the key's new
// value. Then it invalidates the key, also after an error or a panic. It keeps
// the value only if no other write or invalidation of the key overlapped this
// one: their commits may have come in either order.
//
// If write succeeded but the tier was not reached, it returns the value and an
// error that wraps [ErrPending].
func (l *Loader[K, V]) Write(ctx context.Context, key K, write func(context.Context) (V, error)) (value V, err error) {
	if unequal(key) {
		return value, errUnequalKey
	}
	if l.closed.Load() {
		return value, ErrClosed
	}
	w := l.beginWrite(ctx, key)
	defer func() {
		if undelivered := l.endWrite(ctx, w); err == nil {
			err = undelivered
		}
	}()
	if value, err = write(ctx); err == nil {
		r := l.found(key, l.clone(value), w.began, l.clock().Now(), false)
		if l.fleet != nil {
			w.encoded = l.encode(&r)
		}
		w.result = r
	}
	return value, err
}

// writers are the running writes of one key. Loader.mu guards them.
type writers struct {
	running int
	changes uint64 // writes begun and invalidations, while any ran
}

// pendingWrite is one call of Write.
type pendingWrite[K comparable, V any] struct {
	key    K
	name   string
	began  int64
	filing *index.Filing[label, K]
	shared *fleet.Write

	writers *writers
	alone   bool   // when it began
	changes uint64 // writers.changes when it began

	result  result[K, V]
	encoded fleet.Value
}

func (l *Loader[K, V]) beginWrite(ctx context.Context, key K) *pendingWrite[K, V] {
	names := l.namesOf(key)
	w := &pendingWrite[K, V]{key: key, name: names.name, began: l.clock().Now()}
	l.events.writes.Add(1)

	l.mu.Lock()
	if w.writers = l.writes[key]; w.writers == nil {
		w.writers, w.alone = new(writers), true
		l.writes[key] = w.writers
	}
	w.writers.running++
	w.writers.changes++
	w.changes = w.writers.changes
	w.filing = l.file(key, &names)
	l.mu.Unlock()

	if l.fleet != nil {
		w.shared = l.fleet.BeginWrite(ctx, names.name, names.tags)
	}
	return w
}

func (l *Loader[K, V]) endWrite(ctx context.Context, w *pendingWrite[K, V]) (err error) {
	l.events.invalidations.Add(1)
	c := change[K]{keys: []K{w.key}}
	keep := w.result.record != nil
	if w.shared == nil {
		l.fence(&c)
	} else {
		c.Keys = []string{w.name}
		delivery := w.shared.Commit(w.encoded)
		l.fence(&c)
		err = delivery.Wait(ctx)
		if keep = keep && err == nil && delivery.Kept(); keep {
			w.result.asOf = w.shared.AsOf
		}
	}

	var gone removals[K, V]
	l.mu.Lock()
	if keep && w.alone && w.writers.changes == w.changes+1 { // its own fence, and no other
		l.keep(w.key, &w.result, w.filing, l.clock().Now(), &gone)
	} else {
		l.index.Remove(w.filing)
	}
	if w.writers.running--; w.writers.running == 0 {
		delete(l.writes, w.key)
	}
	l.mu.Unlock()
	l.notify(&gone)
	return err
}

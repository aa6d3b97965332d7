package levee

import (
	"errors"
	"runtime/pprof"

	"github.com/levee/levee/internal/nest"
)

// fly is a trip's goroutine. Each of its flights reaches land exactly once.
func (l *Loader[K, V]) fly(t *trip[K, V]) {
	pprof.SetGoroutineLabels(t.ctx) // it has those of the caller, or of an earlier trip
	if l.fleet != nil {
		l.flyShared(t, t.flights)
	} else {
		l.fetchAll(t, t.flights)
	}
}

// batchPlaces is how many places in the queue a batch takes when its keys are
// fetched one by one. However large it is, it so leaves room for other loads.
const batchPlaces = 8

// fetchAll gets the flights' keys from the origin.
func (l *Loader[K, V]) fetchAll(t *trip[K, V], flights []*flight[K, V]) {
	if t.many || len(flights) == 1 {
		if call := l.takeSlot(t, flights); call != nil {
			l.fetch(t, call, flights)
		}
		return
	}
	l.fetchEach(t, flights)
}

func (l *Loader[K, V]) fetchEach(t *trip[K, V], flights []*flight[K, V]) {
	places := make(chan struct{}, batchPlaces)
	for i := range flights {
		places <- struct{}{}
		go func() {
			call := l.takeSlot(t, flights[i:i+1])
			<-places
			if call != nil {
				l.fetch(t, call, flights[i:i+1])
			}
		}()
	}
}

// takeSlot waits for a fetch slot. If it gets none, it fails the flights and returns nil.
func (l *Loader[K, V]) takeSlot(t *trip[K, V], flights []*flight[K, V]) *nest.Fetch {
	call := &t.onlyCall
	if len(t.flights) > 1 {
		call = new(nest.Fetch)
	}
	call.Context, call.Pool, call.Clock, call.Began = t.ctx, l.slots, l.clock(), t.began

	granted, waited := l.slots.Acquire(&t.scope, &t.claim, &call.Slot)
	if waited {
		l.events.queued.Add(1)
	}
	// Otherwise the trip began a moment ago, and that time is good enough.
	if waited || l.fleet != nil || len(t.flights) > 1 {
		call.Began = l.clock().Now()
	}
	if granted && !t.aborted.Load() && !t.scope.Overdue(call.Began) {
		return call
	}
	if granted {
		l.slots.Release(&call.Slot)
	}
	l.fail(flights, ErrOverloaded)
	return nil
}

// fetch makes one call to the origin, and lands the flights however that ends.
func (l *Loader[K, V]) fetch(t *trip[K, V], call *nest.Fetch, flights []*flight[K, V]) {
	if l.fleet != nil {
		var others []*flight[K, V]
		if flights, others = l.regainLeases(t, flights); len(flights) == 0 {
			l.slots.Release(&call.Slot)
			l.flyShared(t, others)
			return
		} else if len(others) > 0 {
			go l.flyShared(t, others)
		}
	}
	var ended int64
	returned := false
	nest.Begin()
	defer func() {
		if nest.End(); !returned {
			ended = l.clock().Now()
			setError(flights, l.panicked(recover()))
		}
		l.slots.Release(&call.Slot)
		l.monitor.Fetched(call.Began, ended)
		if t.scope.Overdue(ended) {
			setError(flights, errTimeout)
		}
		l.settle(flights)
		l.land(flights, ended)
	}()
	for _, f := range flights {
		call.Serve(&f.node)
	}
	l.counts.Add(countFetches, 1)
	if t.many {
		ended = l.fetchMany(call, flights)
	} else {
		value, err := l.cfg.Fetch(call, flights[0].key)
		ended = l.clock().Now()
		l.fetched(flights[0], value, err, call.Began, ended)
	}
	returned = true
}

func (l *Loader[K, V]) fetchMany(call *nest.Fetch, flights []*flight[K, V]) (ended int64) {
	keys := make([]K, len(flights))
	for i, f := range flights {
		keys[i] = f.key
	}
	values, missing := l.cfg.FetchMany(call, keys)
	ended = l.clock().Now()
	if missing == nil {
		missing = ErrNotFound
	} else if len(flights) > 1 && errors.Is(missing, ErrNotFound) {
		missing = errBatchNotFound // it may have stopped at the first absent key
	}
	for _, f := range flights {
		if value, ok := values[f.key]; ok {
			l.fetched(f, value, nil, call.Began, ended)
		} else {
			l.fetched(f, value, missing, call.Began, ended)
		}
	}
	return ended
}

// fetched makes f's result of what the origin said.
func (l *Loader[K, V]) fetched(f *flight[K, V], value V, err error, began, ended int64) {
	switch {
	case err == nil:
		ahead := f.trip.refresh() && began < f.held.expires
		f.result = l.found(f.key, value, began, ended, ahead)
	case errors.Is(err, ErrNotFound):
		f.result = l.notFound(err, began)
	default:
		f.result.err, f.result.failed = err, true
	}
	if f.shared != nil && f.shared.Leased() {
		f.shared.Value = l.encode(&f.result)
	}
}

// fail lands flights that will not be fetched.
func (l *Loader[K, V]) fail(flights []*flight[K, V], err error) {
	setError(flights, err)
	l.settle(flights)
	l.land(flights, l.clock().Now())
}

func setError[K comparable, V any](flights []*flight[K, V], err error) {
	_, panicked := errors.AsType[*PanicError](err)
	for _, f := range flights {
		f.result = result[K, V]{err: err, failed: panicked}
	}
}

package fleet

import (
	"context"
	"sync"
	"time"
)

// Hints wake a waiter at once. Polling is for lost hints and lapsed leases.
const (
	firstPoll     = 20 * time.Millisecond
	pollDoublings = 4
)

func waiting(it *Item) bool { return it.State == Wait }

// Await blocks until at least one of the items in state Wait, if there are any, is
// in state Hit or Fetch.
func (f *Fleet) Await(ctx context.Context, items []*Item) error {
	if items = pick(items, waiting); len(items) == 0 {
		return nil
	}
	// Registering comes before asking, so no hint falls between them.
	woken := f.waiters.add(items)
	defer f.waiters.remove(items, woken)
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		if f.ctx.Err() != nil {
			return ErrClosed
		}
		if f.breaker.isOpen() {
			f.bypass(items...)
			return nil
		}
		for _, it := range items {
			it.State = 0
		}
		c := call{f: f, ctx: ctx}
		c.claim(items)
		if len(pick(items, waiting)) < len(items) {
			return nil
		}

		select {
		case <-woken:
		case <-time.After(firstPoll << items[0].polls):
			items[0].polls = min(items[0].polls+1, pollDoublings)
		case <-ctx.Done():
		case <-f.ctx.Done():
		}
	}
}

// waiters finds the calls of Await that an event concerns.
type waiters struct {
	mu sync.Mutex
	by map[subject]map[signal]struct{}
}

func (w *waiters) add(items []*Item) signal {
	woken := newSignal()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.by == nil {
		w.by = make(map[subject]map[signal]struct{})
	}
	for _, it := range items {
		for s := range it.subjects {
			if w.by[s] == nil {
				w.by[s] = make(map[signal]struct{})
			}
			w.by[s][woken] = struct{}{}
		}
	}
	return woken
}

func (w *waiters) remove(items []*Item, woken signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, it := range items {
		for s := range it.subjects {
			if delete(w.by[s], woken); len(w.by[s]) == 0 {
				delete(w.by, s)
			}
		}
	}
	if len(w.by) == 0 {
		w.by = nil // a map never shrinks
	}
}

func (w *waiters) wake(subjects []subject) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range subjects {
		for woken := range w.by[s] {
			woken.raise()
		}
	}
}

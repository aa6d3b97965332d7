// Package slots bounds how many fetches run at once, and queues the rest.
//
// A fetch that waits for a nested load lends its slot. Lent slots serve nested
// loads only: if they served any load, every queued parent would start, wait and
// lend in turn, and the bound would be gone. So a Pool keeps two counts:
//
//   - held, the fetches that have started and not returned. A load or a refresh
//     starts only while held is below the limit.
//   - active, those of them that are not lending. A nested load starts, and a
//     lender resumes, only while active is below the limit.
//
// An active fetch waits for no other, so a nested load always gets its turn. It may
// yet wait for something that a queued load holds: see OnStall.
//
// The Pool's mutex is a leaf: nothing is called while it is held.
package slots

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Class says who waits for a fetch. Each class has a queue of its own.
type Class int32

// The classes, least urgent first.
const (
	Refresh  Class = iota // nobody
	Load                  // a caller
	Nested                // another fetch
	resuming              // a lender that wants its slot back
)

// Pool is a set of slots.
type Pool struct {
	limit, queueLimit int
	// OnStall, if set before first use, is called every stallCheck while all slots
	// are lent and fetches queue. They must give up whatever a lender may wait for.
	OnStall func()

	mu           sync.Mutex
	held, active int
	queues       [resuming + 1]list.List // of *waiter
	arrivals     uint64
	watching     bool // a check for a stall is scheduled
}

const stallCheck = 100 * time.Millisecond

// Claim is the urgency that the fetches of one load share. It can rise while
// they queue. The zero value is of class Refresh.
type Claim struct {
	class   atomic.Int32
	waiters []*waiter // guarded by Pool.mu
}

// Slot is one fetch's place in a Pool. The zero value holds none.
type Slot struct {
	// Guarded by Pool.mu.
	held, active bool
	loans        int32
}

type waiter struct {
	slot    *Slot
	claim   *Claim
	arrival uint64
	granted chan struct{}
	queue   *list.List // nil once it has left
	place   *list.Element
}

// New returns a pool of limit slots, in which queueLimit fetches of each class may wait.
func New(limit, queueLimit int) *Pool {
	return &Pool{limit: limit, queueLimit: queueLimit}
}

// Acquire fills s, waiting if it must. It fails if the queue is full or ctx ends first.
func (p *Pool) Acquire(ctx context.Context, c *Claim, s *Slot) (granted, waited bool) {
	p.mu.Lock()
	class := Class(c.class.Load())
	if p.held < p.limit || class == Nested && p.active < p.limit {
		p.grant(s)
		p.mu.Unlock()
		return true, false
	}
	if p.queues[class].Len() >= p.queueLimit {
		p.mu.Unlock()
		return false, false
	}
	return p.wait(ctx, class, c, s), true
}

// Release frees s.
func (p *Pool) Release(s *Slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held--
	s.held = false
	p.rest(s)
}

// Raise lifts c to class, if it is lower, and moves its waiting fetches along.
func (p *Pool) Raise(c *Claim, class Class) {
	if Class(c.class.Load()) >= class {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if Class(c.class.Load()) >= class {
		return
	}
	c.class.Store(int32(class))
	for _, w := range c.waiters {
		w.queue.Remove(w.place)
		p.enqueue(w, class)
	}
	p.dispatch()
}

// Start sets the class of a claim that is not yet shared.
func (c *Claim) Start(class Class) { c.class.Store(int32(class)) }

// Lend offers s to nested loads until the matching Reclaim. Loans may overlap.
func (p *Pool) Lend(s *Slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.loans++
	p.rest(s)
}

// Reclaim ends a loan. After the last one it waits for a free slot, but only
// until ctx ends: a fetch that has given up must be able to return. It is then
// active over the limit, and nothing starts until active is below it again.
func (p *Pool) Reclaim(ctx context.Context, s *Slot) {
	p.mu.Lock()
	s.loans--
	if s.held && s.loans == 0 && p.active >= p.limit {
		if p.wait(ctx, resuming, new(Claim), s) {
			return
		}
		p.mu.Lock()
	}
	p.resume(s)
	p.mu.Unlock()
}

// Usage returns how many fetches hold a slot, and how many wait for one.
func (p *Pool) Usage() (running, queued int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for class := range resuming {
		queued += p.queues[class].Len()
	}
	return p.held, queued
}

// wait queues s and reports whether its turn came. It unlocks p.mu.
func (p *Pool) wait(ctx context.Context, class Class, c *Claim, s *Slot) bool {
	p.arrivals++
	w := &waiter{slot: s, claim: c, arrival: p.arrivals, granted: make(chan struct{})}
	c.waiters = append(c.waiters, w)
	p.enqueue(w, class)
	p.watch()
	p.mu.Unlock()

	select {
	case <-w.granted:
		return true
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.queue == nil {
		return true
	}
	w.leave()
	return false
}

func (p *Pool) enqueue(w *waiter, class Class) {
	w.queue = &p.queues[class]
	w.place = w.queue.PushBack(w)
}

func (w *waiter) leave() {
	w.queue.Remove(w.place)
	w.queue = nil
	w.claim.waiters = slices.DeleteFunc(w.claim.waiters, func(other *waiter) bool { return other == w })
}

func (p *Pool) grant(s *Slot) {
	s.held = true
	p.held++
	p.resume(s)
}

func (p *Pool) resume(s *Slot) {
	if s.held && !s.active && s.loans == 0 {
		s.active = true
		p.active++
	}
}

func (p *Pool) rest(s *Slot) {
	if s.active {
		s.active = false
		p.active--
	}
	p.dispatch()
	p.watch()
}

// watch reports whether the pool has stalled, and if so sees that a check is scheduled.
func (p *Pool) watch() (stalled bool) {
	stalled = p.OnStall != nil && p.active == 0 && p.queues[Load].Len()+p.queues[Refresh].Len() > 0
	if stalled && !p.watching {
		p.watching = true
		time.AfterFunc(stallCheck, p.checkStall)
	}
	return stalled
}

func (p *Pool) checkStall() {
	p.mu.Lock()
	p.watching = false
	stalled := p.watch()
	p.mu.Unlock()
	if stalled {
		p.OnStall()
	}
}

// dispatch hands out free slots, so that no waiter is left that could start.
func (p *Pool) dispatch() {
	for w := p.next(); w != nil; w = p.next() {
		if w.queue == &p.queues[resuming] {
			p.resume(w.slot)
		} else {
			p.grant(w.slot)
		}
		w.leave()
		close(w.granted)
	}
}

// next returns the waiter whose turn it is: lenders, then loads and nested
// loads in order of arrival, then refreshes.
func (p *Pool) next() *waiter {
	if p.active >= p.limit {
		return nil
	}
	if w := p.first(resuming); w != nil {
		return w
	}
	nested := p.first(Nested)
	if p.held >= p.limit {
		return nested
	}
	switch load := p.first(Load); {
	case load != nil && (nested == nil || load.arrival < nested.arrival):
		return load
	case nested != nil:
		return nested
	}
	return p.first(Refresh)
}

func (p *Pool) first(class Class) *waiter {
	if e := p.queues[class].Front(); e != nil {
		return e.Value.(*waiter)
	}
	return nil
}

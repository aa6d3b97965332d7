// Package deadline times out any number of loads with one timer.
//
// Every load of a loader has the same timeout, so they fall due in the order in
// which they began, and a list is all the index needed. A load that ends in time
// costs two list operations. Its context starts a timer only if it is consulted.
//
// Both mutexes are leaves: no owner is called while one is held.
package deadline

import (
	"context"
	"sync"
	"time"

	"github.com/levee/levee/internal/clock"
)

// List holds the scopes that have not ended.
type List[T any] struct {
	clock   *clock.Clock
	timeout time.Duration
	overdue func(T)

	mu          sync.Mutex
	first, last *Scope[T]
	timer       *time.Timer // nil when not running
}

// Scope is the span of one load, and a context that has no values.
type Scope[T any] struct {
	list  *List[T]
	owner T
	due   int64

	prev, next *Scope[T] // guarded by List.mu
	listed     bool      // guarded by List.mu

	mu     sync.Mutex
	ended  bool
	ctx    context.Context // made on first use
	cancel context.CancelFunc
}

// NewList returns a list that calls overdue, from a goroutine of its own, with the
// owner of each scope that outlasts timeout. A timeout of 0 means none.
func NewList[T any](c *clock.Clock, timeout time.Duration, overdue func(T)) *List[T] {
	return &List[T]{clock: c, timeout: timeout, overdue: overdue}
}

// Begin starts s at the time now.
func (l *List[T]) Begin(s *Scope[T], owner T, now int64) {
	s.list, s.owner, s.due = l, owner, clock.Never
	if l.timeout > 0 {
		s.due = clock.After(now, l.timeout)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.prev = l.last; s.prev == nil {
		l.first = s
	} else {
		s.prev.next = s
	}
	l.last, s.listed = s, true
	l.arm(now)
}

// Owners returns the owners of the scopes that have not ended.
func (l *List[T]) Owners() (owners []T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for s := l.first; s != nil; s = s.next {
		owners = append(owners, s.owner)
	}
	return owners
}

// Drain empties the list, stops its timer, and returns the owners that it held.
func (l *List[T]) Drain() []T { return l.take(func() int64 { return clock.Never }) }

func (l *List[T]) sweep() {
	for _, owner := range l.take(l.clock.Now) {
		l.overdue(owner)
	}
}

func (l *List[T]) take(until func() int64) (owners []T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := until()
	for l.first != nil && l.first.due <= now {
		owners = append(owners, l.first.owner)
		l.remove(l.first)
	}
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	l.arm(now)
	return owners
}

func (l *List[T]) arm(now int64) {
	if l.timer == nil && l.first != nil && l.first.due != clock.Never {
		l.timer = time.AfterFunc(time.Duration(l.first.due-now), l.sweep)
	}
}

func (l *List[T]) remove(s *Scope[T]) {
	if s.prev == nil {
		l.first = s.next
	} else {
		s.prev.next = s.next
	}
	if s.next == nil {
		l.last = s.prev
	} else {
		s.next.prev = s.prev
	}
	s.prev, s.next, s.listed = nil, nil, false
}

// Overdue reports whether the deadline had come by the time now.
func (s *Scope[T]) Overdue(now int64) bool { return now >= s.due }

// End takes s off the list and cancels its context. It may be repeated.
func (s *Scope[T]) End() {
	s.list.mu.Lock()
	if s.listed {
		s.list.remove(s)
	}
	s.list.mu.Unlock()

	s.mu.Lock()
	s.ended = true
	cancel := s.cancel
	s.mu.Unlock()
	// Past the deadline the context's own timer ends it, with the right error.
	if cancel != nil && !s.Overdue(s.list.clock.Now()) {
		cancel()
	}
}

func (s *Scope[T]) context() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx != nil {
		return s.ctx
	}
	if s.due == clock.Never {
		s.ctx, s.cancel = context.WithCancel(context.Background())
	} else {
		s.ctx, s.cancel = context.WithTimeout(context.Background(), time.Duration(s.due-s.list.clock.Now()))
	}
	if s.ended {
		s.cancel()
	}
	return s.ctx
}

// Deadline implements context.Context.
func (s *Scope[T]) Deadline() (time.Time, bool) { return s.context().Deadline() }

// Done implements context.Context.
func (s *Scope[T]) Done() <-chan struct{} { return s.context().Done() }

// Err implements context.Context.
func (s *Scope[T]) Err() error { return s.context().Err() }

// Value implements context.Context. It has only what package context stores, which
// lets a derived context be cancelled without a goroutine.
func (s *Scope[T]) Value(key any) any {
	s.mu.Lock()
	ctx := s.ctx
	s.mu.Unlock()
	if ctx == nil {
		return nil
	}
	return ctx.Value(key)
}

// String keeps fmt from printing the owner, which holds keys.
func (s *Scope[T]) String() string { return "levee.fetch" }

package store

import (
	"github.com/levee/levee/internal/clock"
	"github.com/levee/levee/internal/evict"
)

// Get returns k's value, and counts a use and a hit, or a miss.
func (s *Store[K, V]) Get(k K) (v V, ok bool) {
	for {
		e, _ := s.table.Find(k)
		if e == nil {
			break
		}
		deadline := e.Deadline.Load()
		if deadline != clock.Never && (s.idle != 0 || !s.Clock.Far(deadline)) && !s.alive(e, true) {
			if e.Dead() { // it may have been replaced, rather than have expired
				continue
			}
			break
		}
		if !s.ordered {
			s.marks.Set(e.Slot())
		} else if !s.reorder(e) {
			continue
		}
		s.counts.Add(Hits, 1)
		return s.table.Value(e), true
	}
	s.counts.Add(Misses, 1)
	return v, false
}

// Peek returns k's value, and counts nothing.
func (s *Store[K, V]) Peek(k K) (v V, ok bool) {
	for {
		switch e, _ := s.table.Find(k); {
		case e != nil && s.alive(e, false):
			return s.table.Value(e), true
		case e == nil || !e.Dead():
			return v, false
		}
	}
}

// Find returns k's entry, even if it has expired, or nil. It counts nothing.
// Entries that Put made never change, so their Value may be read directly.
func (s *Store[K, V]) Find(k K) *Entry[K, V] {
	e, _ := s.table.Find(k)
	return e
}

// Use tells the policy of a hit on e.
func (s *Store[K, V]) Use(e *Entry[K, V]) {
	if s.ordered {
		s.reorder(e)
	} else {
		s.marks.Set(e.Slot())
	}
}

// reorder records a use under the mutex, or returns false if e has left.
func (s *Store[K, V]) reorder(e *Entry[K, V]) bool {
	s.mu.Lock()
	held := !e.Dead() && s.holds(e)
	if held {
		s.policy.Use(e.Slot())
	}
	s.mu.Unlock()
	return held
}

// All yields each live entry, with no lock held: under LRU the least recently
// used first, and otherwise in no order.
func (s *Store[K, V]) All(yield func(K, V) bool) {
	var entries []*Entry[K, V]
	for from, more := uint32(0), true; more; more = from != 0 {
		s.mu.Lock()
		if s.kind == evict.LRU {
			entries = s.inOrder()
		} else {
			entries, from = s.table.Scan(from, entries[:0])
		}
		s.mu.Unlock()
		for _, e := range entries {
			k := s.table.Key(e)
			if !e.Dead() && s.alive(e, false) {
				if !yield(k, s.table.Value(e)) {
					return
				}
			} else if v, ok := s.Peek(k); ok && !yield(k, v) {
				return
			}
		}
	}
}

func (s *Store[K, V]) inOrder() []*Entry[K, V] {
	entries := make([]*Entry[K, V], 0, s.hashes.Len())
	for slot := range s.policy.(evict.Ordered).Order() {
		entries = append(entries, s.at(slot))
	}
	return entries
}

// Hash returns the hash that k's entry has, or would have.
func (s *Store[K, V]) Hash(k K) uint32 {
	_, hash := s.table.Find(k)
	return hash
}

package levee

import (
	"context"
	"runtime"

	"github.com/levee/levee/internal/fleet"
	"github.com/levee/levee/internal/index"
)

// Invalidate drops what is held for the keys, stale and negative entries too, and
// detaches their running fetches. Call it after the change is committed, also for
// a key that was just created.
//
// The context bounds only the wait for the tier: a cancelled one still
// invalidates. If the tier was not reached, the error wraps [ErrPending].
func (l *Loader[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	c := change[K]{keys: keys}
	if l.fleet != nil {
		c.Keys = make([]string, len(keys))
		for i, key := range keys {
			c.Keys[i] = l.cfg.KeyString(key)
		}
	}
	return l.invalidate(ctx, &c, len(keys))
}

// InvalidateTags is Invalidate for every key that has one of the tags. Its cost
// follows the number of those keys, not the size of the cache.
func (l *Loader[K, V]) InvalidateTags(ctx context.Context, tags ...string) error {
	return l.invalidate(ctx, &change[K]{Change: fleet.Change{Tags: tags}}, len(tags))
}

// Clear is Invalidate for every key.
func (l *Loader[K, V]) Clear(ctx context.Context) error {
	return l.invalidate(ctx, &change[K]{Change: fleet.Change{All: true}}, 1)
}

// change is an invalidation. One from another instance has the keys' names only.
type change[K comparable] struct {
	fleet.Change
	keys []K
}

func (l *Loader[K, V]) invalidate(ctx context.Context, c *change[K], count int) error {
	if l.closed.Load() {
		return ErrClosed
	}
	l.events.invalidations.Add(uint64(count))
	if l.fleet == nil || count == 0 {
		l.fence(c)
		return nil
	}
	// In this order: from here on a load waits for the delivery or bypasses the
	// tier, so no flight that begins after the fence can read the old value there.
	delivery := l.fleet.Invalidate(c.Change)
	l.fence(c)
	return delivery.Wait(ctx)
}

// fence applies an invalidation to this instance.
func (l *Loader[K, V]) fence(c *change[K]) {
	for _, key := range c.keys {
		_ = unequal(key) // a key that cannot be compared panics here, and not under the lock
	}
	l.announce(c)
	s := sweep[K, V]{loader: l}
	l.mu.Lock()
	mark := l.index.Mark()
	if c.All {
		l.dropAll(&s.gone)
	}
	for i, key := range c.keys {
		s.drop(key)
		if c.Keys != nil {
			s.dropAliases(key, c.Keys[i])
		}
	}
	if c.keys == nil {
		for _, name := range c.Keys {
			s.dropLabel(label{text: name}, mark)
		}
	}
	for _, tag := range c.Tags {
		s.dropLabel(label{text: tag, tag: true}, mark)
	}
	if s.dropped > sweepStep {
		l.lagging.Add(-1)
	}
	l.mu.Unlock()
	l.notify(&s.gone)
}

// sweepStep is how many keys an invalidation drops before it lets others have the lock.
const sweepStep = 256

// sweep drops keys under the loader's lock, pausing now and then.
type sweep[K comparable, V any] struct {
	loader  *Loader[K, V]
	dropped int
	gone    removals[K, V]
}

func (s *sweep[K, V]) dropLabel(label label, by index.Mark) {
	for {
		key, ok := s.loader.index.Take(label, by)
		if !ok {
			return
		}
		s.drop(key)
	}
}

// dropAliases drops the keys that KeyString does not tell from key, such as one
// time in two zones. To the tier and to other instances they are the same key.
func (s *sweep[K, V]) dropAliases(key K, name string) {
	for _, alias := range s.loader.index.Keys(label{text: name}) {
		if alias != key {
			s.drop(alias)
		}
	}
}

func (s *sweep[K, V]) drop(key K) {
	l := s.loader
	l.values.Remove(key, &s.gone.values)
	l.absences.Remove(key, &s.gone.absences)
	l.detach(l.flights, key)
	l.detach(l.renewals, key)
	if w := l.writes[key]; w != nil {
		w.changes++
	}
	if s.dropped++; s.dropped > sweepStep && s.dropped%sweepStep == 1 {
		if s.dropped == sweepStep+1 {
			// A fetch that starts in a pause must not build on an entry that is yet to go.
			l.lagging.Add(1)
		}
		l.mu.Unlock()
		runtime.Gosched()
		l.mu.Lock()
	}
}

func (l *Loader[K, V]) dropAll(gone *removals[K, V]) {
	l.values.Clear(&gone.values)
	l.absences.Clear(&gone.absences)
	for _, flights := range [...]map[K]*flight[K, V]{l.flights, l.renewals} {
		for key := range flights {
			l.detach(flights, key)
		}
	}
	for _, w := range l.writes {
		w.changes++
	}
}

// detach lets the key's flight finish for those who wait, and for nobody else.
func (l *Loader[K, V]) detach(flights map[K]*flight[K, V], key K) {
	if f := flights[key]; f != nil {
		delete(flights, key)
		if f.landed == notLanded { // see holdOffRefresh
			f.fenced.Store(true)
			l.events.discarded.Add(1)
		}
	}
}

// label is what an invalidation may name instead of a key: a tag, or the key's name in the tier.
type label struct {
	text string
	tag  bool
}

// names is what the user's functions say of a key. They are asked with no lock held.
type names struct {
	name   string
	tags   []string
	copies int
}

func (l *Loader[K, V]) labelled() bool { return l.cfg.Tags != nil || l.cfg.Tier != nil }

func (l *Loader[K, V]) namesOf(key K) (n names) {
	if l.cfg.Tags != nil {
		n.tags = l.cfg.Tags(key)
	}
	if l.fleet != nil {
		n.name = l.cfg.KeyString(key)
	}
	if l.cfg.Copies != nil {
		n.copies = l.cfg.Copies(key)
	}
	return n
}

// file lets invalidations find the key by its labels. The lock must be held.
func (l *Loader[K, V]) file(key K, n *names) *index.Filing[label, K] {
	if !l.labelled() {
		return nil
	}
	labels := make([]label, 0, 4)
	if l.fleet != nil {
		labels = append(labels, label{text: n.name})
	}
	for _, tag := range n.tags {
		labels = append(labels, label{text: tag, tag: true})
	}
	return l.index.Add(key, labels)
}

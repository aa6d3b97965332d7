package levee

import (
	"context"
	"hash/maphash"
	"slices"
)

// guardSeed keeps anyone from choosing absent keys that pass the guard.
var guardSeed = maphash.MakeSeed()

func hashName(name string) uint64 { return maphash.String(guardSeed, name) }

func hashTag(tag string) uint64 { return ^hashName(tag) }

// hashKey hashes a key for the guard. With a tier that is by its name, which is
// all that other instances announce.
func (l *Loader[K, V]) hashKey(key K, name string) uint64 {
	if l.cfg.Tier != nil {
		return hashName(name)
	}
	return maphash.Comparable(guardSeed, key)
}

// guardDenies reports whether the Bloom guard knows that w's key does not exist.
// While the log may be behind, so may the announcements.
func (l *Loader[K, V]) guardDenies(r *request, w *want[K, V]) bool {
	if l.guard == nil || !r.trusted || r.strict {
		return false
	}
	filter := l.guard.Filter(r.now)
	return filter != nil && !filter.MayContain(l.hashKey(w.key, w.names.name)) &&
		!slices.ContainsFunc(w.names.tags, func(tag string) bool { return filter.MayContain(hashTag(tag)) })
}

// announce tells the guard that what c covers may exist now.
func (l *Loader[K, V]) announce(c *change[K]) {
	if l.guard == nil {
		return
	}
	if c.All {
		l.guard.Reset()
	}
	if l.cfg.Tier == nil {
		for _, key := range c.keys {
			l.guard.Announce(l.hashKey(key, ""))
		}
	}
	for _, name := range c.Keys {
		l.guard.Announce(hashName(name))
	}
	for _, tag := range c.Tags {
		l.guard.Announce(hashTag(tag))
	}
}

// scan runs KnownKeys for the guard.
func (l *Loader[K, V]) scan(ctx context.Context, add func(uint64), done func(whole bool)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = l.panicked(recover())
		}
		done(err == nil)
		if err == nil {
			l.events.scans.Add(1)
		} else if !l.closed.Load() {
			l.events.scanErrors.Add(1)
			l.warn("levee: KnownKeys failed, or took longer than KnownKeysEvery", err)
		}
	}()
	err = l.addKnownKeys(ctx, add)
	returned = true
}

func (l *Loader[K, V]) addKnownKeys(ctx context.Context, add func(uint64)) error {
	for key, err := range l.cfg.KnownKeys(ctx) {
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			break
		}
		var name string
		if l.cfg.Tier != nil {
			name = l.cfg.KeyString(key)
		}
		add(l.hashKey(key, name))
	}
	// A sequence may stop without a word when its context ends.
	return ctx.Err()
}

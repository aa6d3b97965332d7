package table

// A lookup first tries one entry, which is right
// nine times in ten, with no call or loop: the fewer its instructions, the more
// the processor overlaps the cache misses of one lookup with those of the next.
// Each step of that try is small enough to be inlined, and is exported so that
// the owner's Get can be one function, which is a fifth faster than two.

// Find returns k's entry, or nil, and its hash.
func (t *Table[K, V]) Find(k K) (e *Entry[K, V], hash uint32) {
	if t.IsText(k) {
		n := len(Text(k))
		words := WordsOf(Text(k), n)
		hash = t.TextHash(words, n)
		if e = t.Home(hash).Guess(hash); e != nil {
			if text := e.Text(); len(text) == n && words.Differ(WordsOf(text, n)) == 0 {
				return e, hash
			}
		}
	} else {
		if t.IsWord(k) {
			hash = t.WordHash(k)
		} else {
			hash = t.Hash(k)
		}
		if e = t.Home(hash).Guess(hash); e != nil && e.Is(k) {
			return e, hash
		}
	}
	return t.Probe(k, hash), hash
}

// Probe is Find for a key whose hash is known.
func (t *Table[K, V]) Probe(k K, hash uint32) *Entry[K, V] {
	buckets := t.directory.Load().segment(hash).buckets
	for i, step := int(hash), 1; ; i, step = i+step, step+1 {
		b := &buckets[i&(len(buckets)-1)]
		for m := matches(b.control.Load(), hash); m != 0; m &= m - 1 {
			if e := b.entries[firstCell(m)].Load(); e != nil && e.key == k {
				return e
			}
		}
		if b.control.Load() < oneOverflow || step >= len(buckets) {
			return nil
		}
	}
}

// Guess returns the first entry that may have that hash, or nil.
func (b *bucket[K, V]) Guess(hash uint32) *Entry[K, V] {
	if m := matches(b.control.Load(), hash); m != 0 {
		return b.entries[firstCell(m)].Load()
	}
	return nil
}

// Is reports whether the entry's key is k.
func (e *Entry[K, V]) Is(k K) bool { return e.key == k }

// Text returns the entry's key, which must be a string.
func (e *Entry[K, V]) Text() string { return Text(e.key) }

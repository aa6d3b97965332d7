//go:build purego

package table

type layout struct{}

type extra struct{ limit int64 }

func (*Table[K, V]) inspect() {}

// IsWord reports that no key is hashed as an integer.
func (*Table[K, V]) IsWord(K) bool { return false }

// IsText reports that no key is hashed as a short string.
func (*Table[K, V]) IsText(K) bool { return false }

func (*Table[K, V]) bytesOf(*K) (string, bool) { return "", false }

// Home returns the first bucket that hash tries.
func (t *Table[K, V]) Home(hash uint32) *bucket[K, V] {
	return t.directory.Load().segment(hash).probe(hash, 0)
}

// Text is never reached, since no key IsText.
func Text[K comparable](K) string { return "" }

func asWord[K comparable](K) uint64 { return 0 }

func word(string, int) uint64 { return 0 }

func (t *Table[K, V]) allocate(k K) *Entry[K, V] { return &Entry[K, V]{key: k} }

// Key returns the entry's key.
func (t *Table[K, V]) Key(e *Entry[K, V]) K { return e.key }

// Value returns the entry's value.
func (t *Table[K, V]) Value(e *Entry[K, V]) V { return e.value }

// Overwrite reports that a value cannot be changed atomically.
func (t *Table[K, V]) Overwrite(*Entry[K, V], V) bool { return false }

// NewIdleEntry is NewEntry for an entry that also has a Limit.
func (t *Table[K, V]) NewIdleEntry(k K, v V, limit int64) *Entry[K, V] {
	return &Entry[K, V]{extra: extra{limit}, key: k, value: v}
}

// Limit returns the limit of an entry that NewIdleEntry made.
func (e *Entry[K, V]) Limit() int64 { return e.limit }

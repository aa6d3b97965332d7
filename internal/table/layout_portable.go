//go:build purego

package table

import "hash/maphash"

type layout struct {
	seed maphash.Seed
	salts
}

type extra struct{ limit int64 }

func (t *Table[K, V]) inspect() { t.seed = maphash.MakeSeed() }

func isInteger[K comparable](*layout, K) bool { return false }

func integerHash[K comparable](*layout, K) uint32 { return 0 }

func shortString[K comparable](*layout, K) (string, bool) { return "", false }

func (t *Table[K, V]) allocate(k K) *Entry[K, V] { return &Entry[K, V]{key: k} }

// Key returns the entry's key.
func (t *Table[K, V]) Key(e *Entry[K, V]) K { return e.key }

// Value returns the entry's value.
func (t *Table[K, V]) Value(e *Entry[K, V]) V { return e.value }

// Overwrite reports that a value cannot be changed atomically.
func (t *Table[K, V]) Overwrite(*Entry[K, V], V) bool { return false }

// NewIdleEntry is NewEntry for an entry that also has a Limit.
func (t *Table[K, V]) NewIdleEntry(k K, hash uint32, v V, limit int64) *Entry[K, V] {
	return &Entry[K, V]{extra: extra{limit}, key: k, hash: hash, value: v}
}

// Limit returns the limit of an entry that NewIdleEntry made.
func (e *Entry[K, V]) Limit() int64 { return e.limit }

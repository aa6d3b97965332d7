//go:build !purego

package table

// This file treats keys and values by their layout in memory. Each cast is
// sound because Init has checked the type by reflection. The tests of Sizeof
// are constants in each instantiation, so the other branches are compiled out.
//
//   - Integers and short strings are hashed without maphash, in a third of the time.
//   - Short string keys are copied into the entry, which saves a hit a cache
//     miss, and never pins a larger string that the key was cut from.
//   - Values of one word are overwritten in place, with no allocation.

import (
	"hash/maphash"
	"reflect"
	"strings"
	"sync/atomic"
	"unsafe"
)

type layout struct {
	seed maphash.Seed
	salts
	integerKey, stringKey  bool
	plainWord, pointerWord bool
}

func (t *Table[K, V]) inspect() {
	key, value := reflect.TypeFor[K](), reflect.TypeFor[V]()
	t.seed, t.salts = maphash.MakeSeed(), newSalts()
	t.integerKey = key.Kind() >= reflect.Int && key.Kind() <= reflect.Uintptr
	t.stringKey = key.Kind() == reflect.String
	if size := value.Size(); size > 0 && size <= 8 {
		t.plainWord = !hasPointer(value)
		t.pointerWord = !t.plainWord && size == unsafe.Sizeof(uintptr(0))
	}
}

func hasPointer(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() > 0 && hasPointer(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if hasPointer(field.Type) {
				return true
			}
		}
		return false
	}
	return t.Kind() > reflect.Complex128
}

func isInteger[K comparable](l *layout, k K) bool { return unsafe.Sizeof(k) <= 8 && l.integerKey }

func integerHash[K comparable](l *layout, k K) uint32 {
	var x uint64
	*(*K)(unsafe.Pointer(&x)) = k
	return l.wordHash(x)
}

func shortString[K comparable](l *layout, k K) (string, bool) {
	if unsafe.Sizeof(k) != unsafe.Sizeof("") || !l.stringKey {
		return "", false
	}
	text := *(*string)(unsafe.Pointer(&k))
	return text, uint(len(text)-8) <= 32-8
}

func (t *Table[K, V]) allocate(k K) *Entry[K, V] {
	if unsafe.Sizeof(k) == unsafe.Sizeof("") && t.stringKey {
		var e *Entry[K, V]
		var text []byte
		key := *(*string)(unsafe.Pointer(&k))
		switch {
		case len(key) <= 24:
			with := new(struct {
				Entry[K, V]
				text [24]byte
			})
			e, text = &with.Entry, with.text[:]
		case len(key) <= 56:
			with := new(struct {
				Entry[K, V]
				text [56]byte
			})
			e, text = &with.Entry, with.text[:]
		default:
			return &Entry[K, V]{key: k}
		}
		*(*string)(unsafe.Pointer(&e.key)) = unsafe.String(&text[0], copy(text, key))
		return e
	}
	return &Entry[K, V]{key: k}
}

// Key returns the entry's key in a form that does not keep the entry alive.
func (t *Table[K, V]) Key(e *Entry[K, V]) K {
	k := e.key
	if unsafe.Sizeof(k) == unsafe.Sizeof("") && t.stringKey {
		if key := (*string)(unsafe.Pointer(&k)); len(*key) <= 56 {
			*key = strings.Clone(*key)
		}
	}
	return k
}

// Value returns the entry's value, which may be being overwritten.
func (t *Table[K, V]) Value(e *Entry[K, V]) V {
	if unsafe.Sizeof(e.value) <= 8 {
		if t.plainWord {
			word := atomic.LoadUint64((*uint64)(unsafe.Pointer(&e.value)))
			return *(*V)(unsafe.Pointer(&word))
		}
		if t.pointerWord {
			word := atomic.LoadPointer((*unsafe.Pointer)(unsafe.Pointer(&e.value)))
			return *(*V)(unsafe.Pointer(&word))
		}
	}
	return e.value
}

// Overwrite changes a locked entry's value, if that can be done atomically.
func (t *Table[K, V]) Overwrite(e *Entry[K, V], v V) bool {
	switch {
	case unsafe.Sizeof(v) > 8:
		return false
	case t.plainWord:
		var word uint64
		*(*V)(unsafe.Pointer(&word)) = v
		atomic.StoreUint64((*uint64)(unsafe.Pointer(&e.value)), word)
	case t.pointerWord:
		atomic.StorePointer((*unsafe.Pointer)(unsafe.Pointer(&e.value)), *(*unsafe.Pointer)(unsafe.Pointer(&v)))
	default:
		return false
	}
	return true
}

// extra is empty here: only an idleEntry pays for a limit.
type extra struct{}

// idleEntry is an Entry whose Deadline moves with each use, up to a limit.
type idleEntry[K comparable, V any] struct {
	Entry[K, V]
	limit int64
}

// NewIdleEntry is NewEntry for an entry that also has a Limit.
func (t *Table[K, V]) NewIdleEntry(k K, hash uint32, v V, limit int64) *Entry[K, V] {
	e := &idleEntry[K, V]{Entry[K, V]{key: k, hash: hash, value: v}, limit}
	return &e.Entry
}

// Limit returns the limit of an entry that NewIdleEntry made.
func (e *Entry[K, V]) Limit() int64 { return (*idleEntry[K, V])(unsafe.Pointer(e)).limit }

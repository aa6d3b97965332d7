// Package index finds keys by label: by a tag, or by a key's name in the tier.
// It is kept up as entries come and go, so that an invalidation visits only the
// keys that it covers and a hit checks nothing.
//
// Each label has a list of links, oldest first. A Mark divides a list into what
// was there and what came later, so a long list can be emptied a part at a time,
// by several goroutines, while it grows.
//
// An Index is not safe for concurrent use.
package index

// Index maps labels to keys. The zero value is empty.
type Index[L comparable, K any] struct {
	lists map[L]ends[L, K]
	added Mark
}

// Mark is a point in an Index's history.
type Mark uint64

// Filing is one key's place under its labels.
type Filing[L comparable, K any] struct {
	key   K
	added Mark
	links []link[L, K] // nil once removed
}

type link[L comparable, K any] struct {
	label      L
	filing     *Filing[L, K]
	prev, next *link[L, K]
}

type ends[L comparable, K any] struct{ first, last *link[L, K] }

// Add files key under the labels. With no labels it returns nil.
func (x *Index[L, K]) Add(key K, labels []L) *Filing[L, K] {
	if len(labels) == 0 {
		return nil
	}
	if x.lists == nil {
		x.lists = make(map[L]ends[L, K])
	}
	x.added++
	f := &Filing[L, K]{key: key, added: x.added, links: make([]link[L, K], len(labels))}
	for i, label := range labels {
		list, n := x.lists[label], &f.links[i]
		*n = link[L, K]{label: label, filing: f, prev: list.last}
		if list.last == nil {
			list.first = n
		} else {
			list.last.next = n
		}
		list.last = n
		x.lists[label] = list
	}
	return f
}

// Remove takes f out from under all its labels. It may be nil, or removed already.
func (x *Index[L, K]) Remove(f *Filing[L, K]) {
	if f == nil {
		return
	}
	for i := range f.links {
		n := &f.links[i]
		list := x.lists[n.label]
		if n.prev == nil {
			list.first = n.next
		} else {
			n.prev.next = n.next
		}
		if n.next == nil {
			list.last = n.prev
		} else {
			n.next.prev = n.prev
		}
		if list.first == nil {
			delete(x.lists, n.label)
		} else {
			x.lists[n.label] = list
		}
	}
	f.links = nil
}

// Keys returns the key of each filing under label.
func (x *Index[L, K]) Keys(label L) (keys []K) {
	for n := x.lists[label].first; n != nil; n = n.next {
		keys = append(keys, n.filing.key)
	}
	return keys
}

// Mark returns the present point.
func (x *Index[L, K]) Mark() Mark { return x.added }

// Take removes the oldest filing under label that was added by the mark, and returns its key.
func (x *Index[L, K]) Take(label L, by Mark) (key K, ok bool) {
	first := x.lists[label].first
	if first == nil || first.filing.added > by {
		return key, false
	}
	x.Remove(first.filing)
	return first.filing.key, true
}

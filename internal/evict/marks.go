package evict

import "sync/atomic"

// Marks is one bit a slot, which readers set without a lock to tell Adaptive
// of a hit. A mark may be lost, or land on an entry that has just taken the
// slot: it is only a hint. The zero value is ready.
type Marks struct {
	words atomic.Pointer[[]atomic.Uint32]
}

// Set marks slot. It writes only if the bit is unset, so that readers of a
// popular entry share its cache line.
func (m *Marks) Set(slot uint32) {
	if p := m.words.Load(); p != nil && int(slot/32) < len(*p) {
		if w, bit := &(*p)[slot/32], uint32(1)<<(slot%32); w.Load()&bit == 0 {
			w.Or(bit)
		}
	}
}

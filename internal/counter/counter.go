// Package counter counts exactly without making cores share a cache line.
//
// Each goroutine adds to the stripe that its stack's address picks, and a read
// sums the stripes. Goroutines that pick the same stripe are slower, not wrong.
package counter

import "sync/atomic"

const stripeBits = 6

// Size is the number of counters in a Set: one cache line of them.
const Size = 8

// Set is Size counters, named by the indexes 0 to Size-1. The zero value is ready.
type Set struct {
	_       [Size]uint64 // keeps the first stripe off its neighbour's line
	stripes [1 << stripeBits][Size]atomic.Uint64
	_       [Size]uint64
}

// Add adds n to counter i. It returns the count in this goroutine's stripe,
// which is good for sampling one call in so many.
func (s *Set) Add(i int, n uint64) uint64 {
	return s.stripes[stackBlock()*0x9e3779b1>>(32-stripeBits)][i].Add(n)
}

// Load returns counter i.
func (s *Set) Load(i int) uint64 {
	var sum uint64
	for j := range s.stripes {
		sum += s.stripes[j][i].Load()
	}
	return sum
}

//go:build !purego

package clock

const hasCycles = true

// cycles reads the time-stamp counter, which touches no memory. It adds about
// 7 ns to a lookup where time.Since adds 40. A counter that jumps, in either
// direction, only makes the cached reading look old.
func cycles() uint64

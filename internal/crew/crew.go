// Package crew runs each job at once on a goroutine of its own, and reuses those
// that have just finished. A new goroutine must first grow its stack, which costs
// more than all the rest of a miss.
//
// An idle goroutine leaves within a few milliseconds, so a quiet crew has none.
// There is no lock: whoever takes one from the count of idle goroutines owes it a
// job, or nil to dismiss it.
package crew

import (
	"sync/atomic"
	"time"
)

const linger = 5 * time.Millisecond

// Crew is safe for concurrent use.
type Crew[T any] struct {
	work    func(*T)
	jobs    chan *T
	idle    atomic.Int32
	armed   atomic.Bool // a dismissal is scheduled
	retired atomic.Bool
}

// New returns a crew that calls work for each job.
func New[T any](work func(*T)) *Crew[T] { return &Crew[T]{work: work, jobs: make(chan *T)} }

// Go starts a job, which must not be nil.
func (c *Crew[T]) Go(job *T) {
	for idle := c.idle.Load(); idle > 0; idle = c.idle.Load() {
		if c.idle.CompareAndSwap(idle, idle-1) {
			c.jobs <- job
			return
		}
	}
	go c.run(job)
}

// Retire dismisses the idle goroutines. From now on each ends with its job.
func (c *Crew[T]) Retire() {
	c.retired.Store(true)
	c.dismiss()
}

func (c *Crew[T]) run(job *T) {
	for ; job != nil; job = <-c.jobs {
		c.work(job)
		if c.retired.Load() {
			return
		}
		c.idle.Add(1)
		if !c.armed.Load() && !c.armed.Swap(true) {
			time.AfterFunc(linger, c.dismiss)
		}
	}
}

func (c *Crew[T]) dismiss() {
	c.armed.Store(false)
	for range c.idle.Swap(0) {
		c.jobs <- nil
	}
}

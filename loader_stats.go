package levee

import (
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/diagnose"
	"github.com/levee/levee/internal/store"
)

// LoaderStats are a loader's exact counts since it was made, and its present state.
// Each key of a batch counts as one load.
type LoaderStats struct {
	Hits    uint64 // loads answered in process: by a value, a negative entry or the Bloom guard
	Misses  uint64 // the other loads
	Fetches uint64 // calls of Fetch and FetchMany

	// The defences.
	Coalesced      uint64 // misses that joined a flight and started none
	Refreshes      uint64 // keys refreshed behind a read
	StaleHits      uint64 // loads given a value past its TTL, under StaleWhileRevalidate
	StaleFallbacks uint64 // loads given a held value under StaleIfError
	NegativeHits   uint64 // hits on a negative entry
	GuardHits      uint64 // hits on the Bloom guard: keys that it turned away
	Queued         uint64 // fetches that had to wait for a slot
	Discarded      uint64 // flights that an invalidation detached

	// How flights ended, if not with a value. Each counts once, however many waited.
	NotFounds   uint64 // the key does not exist
	FetchErrors uint64 // the fetch returned an error, or panicked
	Timeouts    uint64 // the fetch, or the wait for another instance's, outlasted Timeout
	Overloads   uint64 // ErrOverloaded

	Panics     uint64 // panics and Goexits caught in the configuration's functions
	Cycles     uint64 // nested loads that got ErrCycle
	Scans      uint64 // whole scans of KnownKeys
	ScanErrors uint64 // scans that failed

	Invalidations uint64 // keys, tags and clears invalidated through this loader, Write included
	Writes        uint64 // calls of Write
	Evictions     uint64 // values that left as Evicted
	Expirations   uint64 // values that left as Expired

	Entries         int   // values held now
	Weight          int64 // their total weight
	NegativeEntries int   // absent keys remembered now
	Running         int   // fetches that hold a slot now
	Waiting         int   // fetches in the queue now
	GuardBytes      int   // the size of the Bloom filter; 0 while there is none to answer from

	Tier TierStats // zero without a Tier
}

// TierStats are a loader's dealings with the shared tier.
type TierStats struct {
	Enabled bool // whether the loader has a tier

	Hits         uint64 // flights that the tier answered
	Misses       uint64 // flights that it had no answer for
	Leases       uint64 // leases taken
	Waits        uint64 // flights that waited for another's lease
	Bypasses     uint64 // flights that went to the origin without the tier
	Refused      uint64 // fills refused because the lease was lost
	Errors       uint64 // operations that failed
	Garbage      uint64 // data that could not be read
	EncodeErrors uint64 // values that the codec could not encode, and that were not shared
	Rollbacks    uint64 // restarts and failovers noticed
	Gaps         uint64 // gaps in the log, each of which emptied the loader
	BreakerTrips uint64 // times that the breaker opened
	Sent         uint64 // invalidations delivered
	Received     uint64 // invalidations heard from other instances
	Deferred     uint64 // invalidations that had to be retried
	Overflows    uint64 // times that too many of those became a Clear

	Pending     int           // invalidations not yet delivered
	Trusted     bool          // whether the log is proved recent enough to serve every entry
	BreakerOpen bool          // whether loads skip the tier now
	Lag         time.Duration // the age of the latest proof
}

// HitRatio returns the share of loads that hit, or 0 before the first.
func (s LoaderStats) HitRatio() float64 {
	return Stats{Hits: s.Hits, Misses: s.Misses}.HitRatio()
}

// The counters that any load may bump, in Loader.counts.
const (
	countValueHits = iota
	countNegativeHits
	countGuardHits
	countMisses
	countCoalesced
	countStaleHits
	countStaleFallbacks
	countFetches
)

// loaderEvents are the rarer counters.
type loaderEvents struct {
	refreshes, queued, discarded                atomic.Uint64
	notFounds, fetchErrors, timeouts, overloads atomic.Uint64
	panics, cycles, scans, scanErrors           atomic.Uint64
	invalidations, writes, encodeErrors         atomic.Uint64
}

// Stats returns the counters.
func (l *Loader[K, V]) Stats() LoaderStats {
	totals, e := l.totals(), &l.events
	s := LoaderStats{
		Hits:    totals.Hits + totals.Negatives + totals.Guarded,
		Misses:  l.counts.Load(countMisses),
		Fetches: l.counts.Load(countFetches),

		Coalesced:      l.counts.Load(countCoalesced),
		Refreshes:      e.refreshes.Load(),
		StaleHits:      l.counts.Load(countStaleHits),
		StaleFallbacks: l.counts.Load(countStaleFallbacks),
		NegativeHits:   totals.Negatives,
		GuardHits:      totals.Guarded,
		Queued:         e.queued.Load(),
		Discarded:      e.discarded.Load(),

		NotFounds:   e.notFounds.Load(),
		FetchErrors: e.fetchErrors.Load(),
		Timeouts:    e.timeouts.Load(),
		Overloads:   e.overloads.Load(),

		Panics:     e.panics.Load(),
		Cycles:     e.cycles.Load(),
		Scans:      e.scans.Load(),
		ScanErrors: e.scanErrors.Load(),

		Invalidations: e.invalidations.Load(),
		Writes:        e.writes.Load(),
		Evictions:     totals.Evictions,
		Expirations:   l.values.Count(store.Expirations),

		Entries:         l.Len(),
		Weight:          l.Weight(),
		NegativeEntries: l.absences.Len(),
		Tier:            l.tierStats(),
	}
	s.Running, s.Waiting = l.slots.Usage()
	if l.guard != nil {
		if filter := l.guard.Filter(l.clock().Now()); filter != nil {
			s.GuardBytes = filter.Bytes()
		}
	}
	return s
}

func (l *Loader[K, V]) tierStats() TierStats {
	if l.fleet == nil {
		return TierStats{}
	}
	s := l.fleet.Stats()
	return TierStats{
		Enabled: true,
		Hits:    s.Hits, Misses: s.Misses, Leases: s.Leases, Waits: s.Waits, Bypasses: s.Bypasses, Refused: s.Refused,
		Errors: s.Errors, Garbage: s.Garbage, EncodeErrors: l.events.encodeErrors.Load(),
		Rollbacks: s.Rollbacks, Gaps: s.Gaps, BreakerTrips: s.BreakerTrips,
		Sent: s.Sent, Received: s.Received, Deferred: s.Deferred, Overflows: s.Overflows,
		Pending: s.Pending, Trusted: s.Trusted, BreakerOpen: s.BreakerOpen, Lag: s.Lag,
	}
}

func (l *Loader[K, V]) totals() diagnose.Totals {
	return diagnose.Totals{
		Hits:      l.counts.Load(countValueHits),
		Negatives: l.counts.Load(countNegativeHits),
		Guarded:   l.counts.Load(countGuardHits),
		Evictions: l.values.Count(store.Evictions),
	}
}

// Name returns the configured Name.
func (l *Loader[K, V]) Name() string { return l.cfg.Name }

// Len returns the number of values held in process, stale ones included.
func (l *Loader[K, V]) Len() int { return l.values.Len() }

// Weight returns the total weight of the values that Len counts.
func (l *Loader[K, V]) Weight() int64 { return l.values.Weight() }

// Capacity returns the bound on Weight: 0 if nothing is kept in process.
func (l *Loader[K, V]) Capacity() int64 { return l.cfg.Capacity }

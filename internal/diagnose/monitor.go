// Package diagnose watches one loader's traffic and names the failure that is happening.
package diagnose

import (
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/evict"
)

// Config describes a loader, with its defaults resolved. What is off is 0.
type Config struct {
	Policy   evict.Kind
	Capacity int64 // 0: nothing is kept in process
	Weighted bool

	TTL, NotFoundTTL, StaleWhileRevalidate time.Duration
	Jitter, RefreshAhead                   float64
	MaxFetches                             int
	Guard, Tier                            bool // whether KnownKeys and Tier are set

	Totals func() Totals
}

// Totals are a loader's counters since it was made.
type Totals struct {
	Reads     uint64 // keys asked for, however they were answered
	Hits      uint64 // reads answered with a value held in process
	Negatives uint64 // reads answered by a negative entry
	Guarded   uint64 // reads answered by the Bloom guard
	Evictions uint64 // of values
}

// Outcome is how a flight ended.
type Outcome uint8

// The outcomes.
const (
	Found   Outcome = iota
	Absent          // the key does not exist
	Failed          // an error, a panic or a timeout
	Refused         // no slot was free
)

// Flight is one finished load of one key.
type Flight struct {
	Hash    uint32
	Readers int   // callers that waited for it: 0 for a refresh that nobody joined
	Weight  int64 // of the value found
	Outcome Outcome
	Shared  bool // the tier answered, and not the origin

	Began, Ended int64
	Expires      int64 // of the value found; 0 if it was not kept
}

// Crowd is the fewest readers of one flight that Joined needs to hear of.
const Crowd = 10

// Monitor watches one loader.
type Monitor[K comparable] struct {
	gate
	cfg Config
}

type gate struct {
	keys, reads atomic.Uint32
	due         atomic.Int64
}

// Wants reports whether Hit needs to hear of a read.
func (g *gate) Wants(hash uint32, n uint64, now int64) bool {
	return hash < g.keys.Load() || uint32(n)*0x9E3779B1+hash < g.reads.Load() || now >= g.due.Load()
}

// Init prepares m. It allocates nothing.
func (m *Monitor[K]) Init(cfg Config) { m.cfg = cfg; m.due.Store(1 << 62) }

// Hit records a read answered in process; the weight of an absent key is 0.
func (m *Monitor[K]) Hit(key K, hash uint32, weight int64, n uint64, now int64) {}

// Joined records that so many readers have waited on one running flight.
func (m *Monitor[K]) Joined(key K, hash uint32, readers int, now int64) {}

// Landed records the end of a flight.
func (m *Monitor[K]) Landed(key K, f Flight) {}

// Fetched records one call of the origin.
func (m *Monitor[K]) Fetched(began, ended int64) {}

package levee_test

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/levee/levee"
)

const (
	cacheContestedKeys = 3
	cacheWorkers       = 4
	cacheWorkerCalls   = 300
)

// A cacheCall is one call's effect on one key. Values are unique; 0 is absence.
type cacheCall struct {
	method string
	reads  bool
	saw    int
	writes bool
	left   int
}

// A cacheScenario is what else befalls the cache while its keys are contested.
type cacheScenario struct {
	name    string
	config  levee.Config[int, int]
	observe bool // with OnRemove, which tells the check which values may have vanished
	clears  bool
	beside  func(c cacheOfInts, worker, call int)
}

var cacheScenarios = []cacheScenario{
	{name: "growth and shrinking", config: levee.Config[int, int]{Capacity: 1 << 20}, beside: cacheGrowThenShrink},
	{name: "Clear", config: levee.Config[int, int]{Capacity: 1 << 20, TTL: time.Hour}, clears: true, beside: cacheAddOne},
	{name: "eviction", config: levee.Config[int, int]{Capacity: cacheContestedKeys + 2}, observe: true, clears: true, beside: cacheAddOne},
	{name: "weights", config: levee.Config[int, int]{Capacity: 9, Weigh: func(_, v int) int64 { return int64(v % 5) }, IdleTTL: time.Hour},
		observe: true, beside: cacheAddOne},
	{name: "expiry", config: levee.Config[int, int]{Capacity: 1 << 20, TTL: 5 * time.Microsecond}, observe: true, beside: cacheAddOne},
}

func cacheAddOne(c cacheOfInts, worker, call int) {
	if call%4 == 0 {
		c.Set(cacheContestedKeys+call*cacheWorkers+worker, 0)
	}
}

func cacheGrowThenShrink(c cacheOfInts, worker, call int) {
	const half, each = cacheWorkerCalls / 2, 6
	first := cacheContestedKeys + (worker*half+call%half)*each
	for k := first; k < first+each; k++ {
		if call < half {
			c.Set(k, 0)
		} else {
			c.Delete(k)
		}
	}
}

func TestCacheIsLinearizable(t *testing.T) {
	rounds := 5
	if testing.Short() {
		rounds = 1
	}
	cacheEachKind(t, func(t *testing.T, policy levee.Policy, kind cacheKind) {
		for _, scenario := range cacheScenarios {
			for round := range rounds {
				scenario.config.Policy = policy
				histories, vanished := scenario.run(t, kind, uint64(round))
				for key, history := range histories {
					if !porcupine.CheckOperations(cacheRegister(vanished), history) {
						t.Fatalf("%s: the history of key %d is not linearizable: %+v", scenario.name, key, history)
					}
				}
			}
		}
	})
}

// cacheRegister models one key, whose value may vanish only if it is among those given.
func cacheRegister(vanished func(value int) bool) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return 0 },
		Step: func(state, input, _ any) (bool, any) {
			held, call := state.(int), input.(cacheCall)
			if call.reads && call.saw == 0 && vanished(held) {
				held = 0
			}
			if call.reads && call.saw != held {
				return false, state
			}
			if call.writes {
				held = call.left
			}
			return true, held
		},
	}
}

// run returns a history for each contested key.
func (s cacheScenario) run(t *testing.T, kind cacheKind, seed uint64) (histories [cacheContestedKeys][]porcupine.Operation, vanished func(int) bool) {
	var causes sync.Map
	if s.observe {
		s.config.OnRemove = func(_, v int, cause levee.Cause) { causes.Store(v, cause) }
	}
	c := kind.make(t, s.config)
	var group sync.WaitGroup
	var logs [cacheContestedKeys][cacheWorkers][]porcupine.Operation
	start := time.Now()
	for worker := range cacheWorkers {
		group.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(worker)))
			for i := range cacheWorkerCalls {
				key, began := random.IntN(cacheContestedKeys), time.Since(start)
				call := s.call(c, random, key, 1+i*cacheWorkers+worker)
				op := porcupine.Operation{ClientId: worker, Input: call, Call: int64(began), Return: int64(time.Since(start))}
				for k := range logs {
					if k == key || call.method == "Clear" {
						logs[k][worker] = append(logs[k][worker], op)
					}
				}
				s.beside(c, worker, i)
				if random.IntN(16) == 0 {
					runtime.Gosched()
				}
			}
		})
	}
	group.Wait()
	for key := range logs {
		histories[key] = slices.Concat(logs[key][:]...)
	}
	return histories, func(value int) bool {
		cause, _ := causes.Load(value)
		// A value that expires is hidden before it is reported.
		return cause == levee.Evicted || s.config.TTL > 0 && s.config.TTL < time.Minute
	}
}

func (s cacheScenario) call(c cacheOfInts, random *rand.Rand, key, value int) cacheCall {
	seen := func(v int, found bool) int {
		if found != (v != 0) {
			return -1
		}
		return v
	}
	switch n := random.IntN(40); {
	case n < 14:
		return cacheCall{method: "Get", reads: true, saw: seen(c.Get(key))}
	case n < 18:
		return cacheCall{method: "Peek", reads: true, saw: seen(c.Peek(key))}
	case n < 22:
		call := cacheCall{method: "Update", reads: true, writes: true}
		call.left = seen(c.Update(key, func(old int, found bool) (int, bool) {
			call.saw = seen(old, found)
			return value, n > 18
		}))
		return call
	case n < 25:
		return cacheCall{method: "Delete", reads: true, saw: seen(c.Delete(key)), writes: true}
	case n < 26 && s.clears:
		c.Clear()
		return cacheCall{method: "Clear", writes: true}
	case n < 28:
		c.SetTTL(key, value, time.Duration(n-25)*time.Hour+time.Minute)
		return cacheCall{method: "SetTTL", writes: true, left: value}
	default:
		c.Set(key, value)
		return cacheCall{method: "Set", writes: true, left: value}
	}
}

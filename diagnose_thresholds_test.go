package levee_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee"
)

// The generator of diagnose_workloads_test.go keeps clear of the thresholds. These lie near them.
func TestDiagnoseNearItsThresholds(t *testing.T) {
	if testing.Short() {
		t.Skip("replays half a million reads")
	}
	r := rand.New(rand.NewPCG(1, 2))
	hot, absent := diagOne(1<<24), diagAbsent(r, 1<<30)
	for _, c := range []struct {
		name     string
		keys     diagKeys
		policy   levee.Policy
		capacity int64
		want     levee.Kind
	}{
		{"a fifth of uniform reads", diagUniform(r, 1000).with(r, 0.2, hot), levee.Adaptive, 2000, levee.HotKey},
		{"a fifth of Zipf 0.8 reads", diagZipf(r, 0.8, 1000).with(r, 0.2, hot), levee.Adaptive, 2000, levee.HotKey},
		{"a sixth of Zipf 0.8 reads", diagZipf(r, 0.8, 3000).with(r, 1.0/6, hot), levee.Adaptive, 5000, levee.HotKey},
		{"a fifth of Zipf 0.99 reads", diagZipf(r, 0.99, 10_000).with(r, 0.2, hot), levee.Adaptive, 10_000, levee.HotKey},
		{"half of Zipf 1.1 reads", diagZipf(r, 1.1, 1000).with(r, 0.5, hot), levee.Adaptive, 2000, levee.HotKey},
		{"2% absent", diagUniform(r, 300).with(r, 0.02, absent), levee.Adaptive, 2000, levee.Penetration},
		{"3% absent, behind a long tail", diagZipf(r, 0.99, 10_000).with(r, 0.03, absent), levee.Adaptive, 5000, levee.Penetration},
		{"3% absent, of keys that recur", diagUniform(r, 300).with(r, 0.03, diagAbsent(r, 2000)), levee.Adaptive, 2000, levee.Penetration},
		{"a loop just larger than LRU", diagLoop(1100), levee.LRU, 1000, levee.Thrashing},
		{"a small loop just larger than LRU", diagLoop(101), levee.LRU, 100, levee.Thrashing},
		{"a loop twice the capacity", diagLoop(2000), levee.Adaptive, 1000, levee.Thrashing},
		{"Zipf 0.99, 1% held", diagZipf(r, 0.99, 10_000), levee.Adaptive, 100, ""},
		{"Zipf 0.99, 1% held by LRU", diagZipf(r, 0.99, 10_000), levee.LRU, 100, ""},
		{"Zipf 0.99, 1% held by FIFO", diagZipf(r, 0.99, 10_000), levee.FIFO, 100, ""},
		{"Zipf 0.99, 10% held by LRU", diagZipf(r, 0.99, 1000), levee.LRU, 100, ""},
		{"Zipf 1.1 over 100 keys", diagZipf(r, 1.1, 100), levee.Adaptive, 1000, ""},
		{"Zipf 1.2 over 1000 keys", diagZipf(r, 1.2, 1000), levee.Adaptive, 1000, ""},
		{"four keys", diagUniform(r, 4), levee.Adaptive, 1000, ""},
		{"ten keys", diagUniform(r, 10), levee.Adaptive, 1000, ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newDiagService(t, levee.LoaderConfig[int, int]{Policy: c.policy, Capacity: c.capacity, TTL: time.Hour}, 0)
			s.serve(30_000, c.keys, 2*time.Minute, 1000)
			var want []levee.Kind
			if c.want != "" {
				want = append(want, c.want)
			}
			if !slices.Equal(slices.Collect(maps.Keys(s.found())), want) {
				t.Errorf("%s: want %v, got %+v", c.name, want, s.Diagnose().Findings)
			}
		})
	}
}

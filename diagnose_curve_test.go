package levee_test

import (
	"bufio"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/levee/levee"
)

// diagWeigh spreads weights from 1 to 512, with a mean of about diagMeanWeight.
func diagWeigh(key, _ int) int64 { return 1 << (uint64(key) * 0x9E3779B97F4A7C15 >> 32 % 10) }

const diagMeanWeight = 100

// diagCurveError replays keys through a loader, and returns its curve's mean
// distance, in points, from the hit ratios of real caches of those capacities.
func diagCurveError(t *testing.T, keys []int, capacity int, policy levee.Policy, weighted bool) (mean float64) {
	config := diagConfig{Capacity: int64(capacity), TTL: time.Hour, Policy: policy}
	if weighted {
		config.Capacity, config.Weigh = config.Capacity*diagMeanWeight, diagWeigh
	}
	var curve []levee.CurvePoint
	synctest.Test(t, func(t *testing.T) {
		s, i := newDiagService(t, config, 0), -1
		s.read(len(keys), func() int { i++; return keys[i] })
		curve = s.Diagnose().Curve
	})
	if len(curve) != 5 || curve[0].Capacity != (config.Capacity+2)/4 || curve[4].Capacity != 4*config.Capacity {
		t.Fatalf("at capacity %d the curve is %+v", config.Capacity, curve)
	}
	for _, p := range curve {
		cache, err := levee.New(levee.Config[int, int]{Capacity: p.Capacity, Policy: policy, Weigh: config.Weigh})
		if err != nil {
			t.Fatal(err)
		}
		for _, key := range keys {
			if _, ok := cache.Get(key); !ok {
				cache.Set(key, key)
			}
		}
		mean += 100 * math.Abs(p.HitRatio-cache.Stats().HitRatio()) / float64(len(curve))
	}
	return mean
}

func TestDiagnoseCurveFollowsEachPolicy(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	next, keys := diagZipf(r, 0.9, 5000).with(r, 0.3, diagLoop(700)), make([]int, 30_000)
	for i := range keys {
		keys[i] = next()
	}
	for _, policy := range []levee.Policy{levee.Adaptive, levee.LRU, levee.FIFO, levee.LIFO, levee.LFU} {
		if points := diagCurveError(t, keys, 400, policy, policy == levee.FIFO); points > 3 {
			t.Errorf("under %v the mean error is %.1f points", policy, points)
		}
	}
}

func TestDiagnoseCurvePromisesNothingWhenValuesExpireFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newDiagService(t, diagConfig{Capacity: 200, TTL: time.Second}, 0)
		s.serve(10_000, diagLoop(600), 40*time.Second, 1000) // a lap takes 2.4 s
		for _, p := range s.Diagnose().Curve {
			if p.HitRatio > 0.01 {
				t.Errorf("predicted %+v", p)
			}
		}
	})
}

func TestDiagnoseCurveOnTraces(t *testing.T) {
	if testing.Short() {
		t.Skip("replays millions of requests")
	}
	var sum, runs float64
	for _, name := range []string{"web07", "scarab-recs", "orm-busy", "corda", "thesios-file", "w106", "p3", "tencent1326"} {
		keys := diagReadTrace(t, "../shared/traces/"+name+".txt.zst")
		distinct, line := slices.Max(keys)+1, name
		for _, c := range []struct {
			percent  int
			policy   levee.Policy
			weighted bool
		}{{5, levee.Adaptive, false}, {10, levee.Adaptive, true}} {
			points := diagCurveError(t, keys, distinct*c.percent/100, c.policy, c.weighted)
			sum, runs, line = sum+points, runs+1, line+fmt.Sprintf(" %.2f", points)
		}
		t.Log(line)
	}
	if t.Logf("mean error: %.2f points", sum/runs); sum/runs > 3 {
		t.Fail()
	}
}

func diagReadTrace(t *testing.T, path string) (keys []int) {
	file, err := os.Open(path)
	if err != nil {
		t.Skipf("the public traces are not beside the checkout: %v", err)
	}
	defer file.Close()
	text, err := zstd.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	defer text.Close()
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		key, err := strconv.Atoi(lines.Text())
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, key)
	}
	if err := lines.Err(); err != nil {
		t.Fatal(err)
	}
	return keys
}

package levee_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee"
)

var (
	diagRounds = flag.Int("diagnose.rounds", 5, "how many workloads of each mix of failures to diagnose")
	diagSeed   = flag.Uint64("diagnose.seed", 1, "the seed of those workloads")
)

const diagHotKey, diagCrowdKey = 1 << 24, 1<<24 + 1

// diagWorkload is seeded traffic with known failures.
type diagWorkload struct {
	*rand.Rand
	config  levee.LoaderConfig[int, int]
	latency time.Duration
	keys    diagKeys
	count   int // of the ordinary keys
	prefill bool
	crowd   int // readers of diagCrowdKey after each expiry
	reads   int
	span    time.Duration
	want    map[levee.Kind]bool // and whether it is contained
	notes   []string
}

func diagPick[T any](w *diagWorkload, name string, choices ...T) T {
	choice := choices[w.IntN(len(choices))]
	w.notes = append(w.notes, fmt.Sprint(name, "=", choice))
	return choice
}

func newDiagWorkload(r *rand.Rand, kinds []levee.Kind) *diagWorkload {
	w := &diagWorkload{Rand: r, want: map[levee.Kind]bool{}, reads: 30_000}
	has := func(kind levee.Kind) bool { return slices.Contains(kinds, kind) }
	w.config.Policy = diagPick(w, "policy", levee.Adaptive, levee.Adaptive, levee.Adaptive, levee.LRU, levee.LFU)
	w.config.TTL = diagPick(w, "ttl", 2*time.Second, 10*time.Second, time.Minute, 10*time.Minute, time.Hour)
	w.latency = diagPick(w, "latency", 0, time.Millisecond, 5*time.Millisecond)
	// A few lives of a value, or a small part of one.
	w.span = time.Duration(diagPick(w, "lives", 0.7, 1.3, 2.4, 4.2) * float64(w.config.TTL))
	if !has(levee.Avalanche) && (w.config.TTL > time.Minute || has(levee.Thrashing)) {
		w.config.TTL, w.span = time.Hour, diagPick(w, "span", 10*time.Second, time.Minute, 5*time.Minute)
	}

	switch {
	case has(levee.Avalanche):
		w.addAvalanche(len(kinds) > 1)
	case !has(levee.Thrashing):
		w.addOrdinary()
	}
	if has(levee.Thrashing) {
		w.addThrashing()
	}
	if has(levee.HotKey) {
		w.keys = w.keys.with(r, diagPick(w, "hot", 0.35, 0.5, 0.7), diagOne(diagHotKey))
		w.want[levee.HotKey] = true
		if has(levee.Avalanche) {
			w.latency = 0 // with no refreshes, its readers would also stampede
		}
	}
	if has(levee.Penetration) {
		w.addPenetration()
	} else {
		w.keys = w.keys.with(r, diagPick(w, "typos", 0, 0, 0.002), diagAbsent(r, 1<<30))
	}
	if has(levee.Stampede) {
		w.crowd, w.latency = diagPick(w, "crowd", 25, 50, 300), max(w.latency, time.Millisecond)
		w.want[levee.Stampede] = true
	}
	return w
}

func (w *diagWorkload) addOrdinary() {
	w.count, w.prefill = diagPick(w, "keys", 200, 1000, 5000), diagPick(w, "prefill", false, true)
	skew := diagPick(w, "skew", 0, 0.6, 0.8, 0.99, 1.1, 1.2)
	w.keys, w.config.Capacity = diagZipf(w.Rand, skew, w.count), int64(2*w.count)
	if skew >= 0.8 && w.count >= 1000 {
		w.config.Capacity = int64(diagPick(w, "fits", 0.1, 0.2, 0.7, 2) * float64(w.count))
	}
	if skew > 1 {
		// Among few keys, the first of so steep a curve would be a hot key.
		w.count *= 5
		w.keys, w.prefill = diagZipf(w.Rand, skew, w.count), false
	}
}

func (w *diagWorkload) addAvalanche(paired bool) {
	w.count, w.prefill = diagPick(w, "keys", 150, 400), true
	w.keys, w.config.Capacity = diagUniform(w.Rand, w.count), int64(4*w.count)
	if paired {
		w.config.TTL = min(w.config.TTL, 10*time.Second)
	}
	w.span = time.Duration(diagPick(w, "waves", 1.3, 1.9, 2.4) * float64(w.config.TTL))
	w.config.RefreshAhead = levee.Off
	w.config.Jitter = diagPick(w, "jitter", levee.Off, levee.Off, 0.05)
	w.want[levee.Avalanche] = w.config.Jitter > 0
}

func (w *diagWorkload) addThrashing() {
	w.want[levee.Thrashing] = false
	if w.keys != nil {
		// The keys of the wave must stay, while others that do not fit pass them by.
		w.config.Policy, w.config.Capacity, w.reads = levee.Adaptive, int64(2*w.count), 2*w.reads
		first, others := w.count, diagUniform(w.Rand, 3*w.count)
		w.keys = w.keys.with(w.Rand, 0.5, func() int { return first + others() })
		w.count *= 4
		return
	}
	w.config.Capacity = diagPick[int64](w, "capacity", 100, 300, 1000)
	w.count = int(diagPick(w, "excess", 1.5, 2, 3, 5, 10) * float64(w.config.Capacity))
	w.reads = max(w.reads, 10*w.count)
	if w.keys = diagUniform(w.Rand, w.count); diagPick(w, "loop", false, true) {
		w.keys = diagLoop(w.count)
	}
}

func (w *diagWorkload) addPenetration() {
	share, among := diagPick(w, "absent", 0.03, 0.1, 0.3), 1<<30
	defence := diagPick(w, "defence", "none", "none", "off", "guard", "negative")
	switch defence {
	case "off":
		w.config.NotFoundTTL, among = levee.Off, 50
	case "guard":
		w.config.KnownKeys, w.config.KnownKeysEvery = diagKnown(w.count, diagHotKey, diagCrowdKey), 24*time.Hour
	case "negative":
		share, among = 0.2, 5
	}
	if w.span > 10*time.Minute {
		w.span = 10 * time.Minute
	}
	w.keys = w.keys.with(w.Rand, share, diagAbsent(w.Rand, among))
	w.want[levee.Penetration] = defence == "guard" || defence == "negative"
}

func (w *diagWorkload) run(t *testing.T) levee.Report {
	s := newDiagService(t, w.config, w.latency)
	synctest.Wait()
	if w.prefill {
		for left := min(w.count, int(w.config.Capacity)); left > 0; left -= min(left, 500) {
			key := left
			s.read(min(left, 500), func() int { key--; return key })
			s.readers.Wait()
		}
	}
	s.read(1, diagOne(diagCrowdKey))
	s.serve(w.reads, w.keys, w.span, diagPick(w, "steps", 200, 1000, 5000))
	if w.crowd > 0 {
		if w.span < w.config.TTL {
			_ = s.Invalidate(t.Context(), diagCrowdKey)
		}
		s.read(w.crowd, diagOne(diagCrowdKey))
	}
	s.readers.Wait()
	return s.Diagnose()
}

func TestDiagnoseNamesTheFailuresOfVariedWorkloads(t *testing.T) {
	kinds := []levee.Kind{levee.Stampede, levee.Avalanche, levee.HotKey, levee.Penetration, levee.Thrashing}
	mixes := make([][]levee.Kind, 6) // healthy
	for i, kind := range kinds {
		mixes = append(mixes, []levee.Kind{kind})
		for _, other := range kinds[:i] {
			mixes = append(mixes, []levee.Kind{other, kind})
		}
	}
	rounds := *diagRounds
	if testing.Short() {
		rounds, mixes = 1, mixes[4:12]
	}
	runs, wrong := rounds*len(mixes), 0
	for run := range runs {
		w := newDiagWorkload(rand.New(rand.NewPCG(*diagSeed, uint64(run))), mixes[run%len(mixes)])
		var report levee.Report
		synctest.Test(t, func(t *testing.T) { report = w.run(t) })
		got := map[levee.Kind]bool{}
		for _, f := range report.Findings {
			got[f.Kind] = f.Contained
		}
		if maps.Equal(got, w.want) {
			continue
		}
		wrong++
		t.Logf("workload %d %v: want %v, got %+v", run, w.notes, w.want, report.Findings)
		if len(w.want) == 0 {
			t.Errorf("workload %d is healthy", run)
		}
	}
	t.Logf("%d of %d workloads diagnosed exactly", runs-wrong, runs)
	if wrong > max(1, runs/20) {
		t.Errorf("%d of %d workloads misdiagnosed", wrong, runs)
	}
}

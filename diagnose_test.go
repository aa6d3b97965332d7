package levee_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee"
	"github.com/levee/levee/memtier"
)

type diagConfig = levee.LoaderConfig[int, int]

// diagFindings says which failures are found, and whether each is contained.
type diagFindings = map[levee.Kind]bool

// diagFill loads the keys from 0 to n-1 at once.
func diagFill(s *diagService, n int) {
	s.read(n, diagLoop(n))
	s.readers.Wait()
}

func TestDiagnoseScenarios(t *testing.T) {
	const ms, sec = time.Millisecond, time.Second
	undefended := diagConfig{Capacity: 5000, TTL: time.Minute, Jitter: levee.Off, RefreshAhead: levee.Off}
	roomy := diagConfig{Capacity: 5000, TTL: time.Hour}
	for _, c := range []struct {
		name    string
		config  diagConfig
		latency time.Duration
		traffic func(*diagService, *rand.Rand)
		want    diagFindings
	}{
		{"no traffic", roomy, 0, func(*diagService, *rand.Rand) {}, nil},
		{"a crowd on a cold key", roomy, 200 * ms, func(s *diagService, _ *rand.Rand) { s.read(500, diagOne(1)) }, nil},
		{"a cold start under load", roomy, 20 * ms, func(s *diagService, r *rand.Rand) {
			s.serve(10_000, diagZipf(r, 1.1, 1000), sec/2, 100)
		}, nil},
		{"a scan", diagConfig{Capacity: 100, TTL: time.Hour}, 0, func(s *diagService, _ *rand.Rand) { diagFill(s, 10_000) }, nil},
		{"traffic after a long pause", undefended, 0, func(s *diagService, r *rand.Rand) {
			diagFill(s, 1000)
			time.Sleep(time.Hour)
			s.read(5000, diagUniform(r, 1000))
		}, nil},
		{"steady expiry read in bursts", diagConfig{Capacity: 5000, TTL: 10 * sec}, 0, func(s *diagService, r *rand.Rand) {
			s.serve(25_000, diagZipf(r, 0.6, 1000), 50*sec, 50)
		}, nil},
		{"steady invalidation", diagConfig{Capacity: 5000, TTL: time.Minute}, 0, func(s *diagService, r *rand.Rand) {
			keys := diagZipf(r, 0.9, 1000)
			for range 1000 {
				_ = s.Invalidate(context.Background(), keys(), keys())
				s.serve(20, keys, 20*ms, 1)
			}
		}, nil},
		{"a crowd on an expired key", diagConfig{Capacity: 10, TTL: sec}, 200 * ms, func(s *diagService, _ *rand.Rand) {
			s.serve(1, diagOne(1), 10*sec, 1)
			s.read(500, diagOne(1))
		}, diagFindings{levee.Stampede: true}},
		{"all keys read after they expired", undefended, ms, func(s *diagService, _ *rand.Rand) {
			diagFill(s, 200)
			time.Sleep(61 * sec)
			diagFill(s, 200)
		}, diagFindings{levee.Avalanche: false}},
		{"a wave among other keys", undefended, 0, func(s *diagService, r *rand.Rand) {
			wave, other := diagLoop(500), diagZipf(r, 0.8, 2000)
			for range 130 {
				s.read(500, func() int { return 2000 + wave() })
				s.serve(50, other, sec, 5)
			}
		}, diagFindings{levee.Avalanche: false}},
		{"a clear under load", roomy, 0, func(s *diagService, r *rand.Rand) {
			s.serve(5000, diagUniform(r, 500), 5*time.Minute, 300)
			_ = s.Clear(context.Background())
			s.serve(2000, diagUniform(r, 500), sec, 100)
		}, diagFindings{levee.Avalanche: true}},
		{"a wave flattened by refreshes", diagConfig{Capacity: 5000, TTL: 3 * sec, MaxFetches: 500}, 50 * ms, func(s *diagService, r *rand.Rand) {
			diagFill(s, 500)
			s.serve(20_000, diagUniform(r, 500), 4*sec, 400)
		}, diagFindings{levee.Avalanche: true}},
		{"a hot key with a period", roomy, 0, func(s *diagService, _ *rand.Rand) {
			other := diagLoop(1000)
			s.read(50_000, func() int { key := other(); return key * (key % 2) })
		}, diagFindings{levee.HotKey: true}},
		{"two hot keys", roomy, 0, func(s *diagService, r *rand.Rand) {
			s.read(10_000, diagUniform(r, 1000).with(r, 0.3, diagLoop(2)))
		}, diagFindings{levee.HotKey: true}},
		{"absent keys behind a 97% hit ratio", roomy, 0, func(s *diagService, r *rand.Rand) {
			s.read(20_000, diagZipf(r, 0.99, 200).with(r, 0.025, diagAbsent(r, 1<<30)))
		}, diagFindings{levee.Penetration: false}},
		{"a hundred absent keys", roomy, 0, func(s *diagService, r *rand.Rand) {
			s.read(10_000, diagAbsent(r, 100))
		}, diagFindings{levee.Penetration: true}},
		{"a loop just too long for LRU", diagConfig{Capacity: 500, TTL: time.Hour, Policy: levee.LRU}, 0, func(s *diagService, _ *rand.Rand) {
			s.read(3000, diagLoop(550))
		}, diagFindings{levee.Thrashing: false}},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, r := newDiagService(t, c.config, c.latency), rand.New(rand.NewPCG(1, 2))
				c.traffic(s, r)
				s.readers.Wait()
				if !maps.Equal(s.found(), c.want) {
					t.Fatalf("want %v, got %+v", c.want, s.Diagnose().Findings)
				}
				for _, f := range s.Diagnose().Findings {
					t.Log(f.Evidence, f.Advice)
					if !strings.ContainsAny(f.Evidence, "123456789") || f.Advice == "" {
						t.Errorf("no numbers or no advice in %+v", f)
					}
				}

				// Calm traffic, on keys of its own, ends every finding.
				calm := diagUniform(r, 8)
				s.serve(1000, func() int { return 1<<20 + calm() }, 90*time.Second, 100)
				if findings := s.Diagnose().Findings; len(findings) > 0 {
					t.Errorf("90 s later: %+v", findings)
				}
			})
		})
	}
}

func TestDiagnoseSeesACrowdThatIsStillWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := make(chan error, 1)
		s := newDiagService(t, diagConfig{
			Capacity: 10, TTL: time.Second,
			Fetch:     func(context.Context, int) (int, error) { return 0, <-results },
			KeyString: func(key int) string { return fmt.Sprint("user:", key) },
		}, time.Second)
		results <- nil
		s.serve(1, diagOne(7), time.Minute, 1)
		s.read(40, diagOne(7))
		synctest.Wait()
		if f := s.Diagnose().Findings; len(f) != 1 || !f[0].Contained || f[0].Key != "user:7" || !strings.HasPrefix(f[0].Evidence, "40 readers") {
			t.Errorf("while they wait: %+v", f)
		}
		results <- errors.New("down")
		s.readers.Wait()
		if !maps.Equal(s.found(), diagFindings{levee.Stampede: false}) {
			t.Errorf("after the fetch failed: %+v", s.Diagnose().Findings)
		}
	})
}

func TestDiagnoseAHotKeyOnTheTier(t *testing.T) {
	for _, copies := range []int{1, 4} {
		synctest.Test(t, func(t *testing.T) {
			shared := memtier.New()
			t.Cleanup(func() { shared.Close() })
			s := newDiagService(t, diagConfig{
				Name: "hot", Capacity: levee.Off, TTL: time.Hour, Tier: shared, Copies: func(int) int { return copies },
			}, 0)
			s.serve(1000, diagOne(1), time.Second, 100)
			if !maps.Equal(s.found(), diagFindings{levee.HotKey: copies > 1}) || len(s.Diagnose().Curve) > 0 {
				t.Errorf("with %d copies: %+v", copies, s.Diagnose())
			}
		})
	}
}

func TestDiagnoseRatesAndTimeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := newDiagService(t, diagConfig{Capacity: 5000, TTL: time.Hour}, 0), rand.New(rand.NewPCG(1, 2))
		s.serve(2000, diagOne(3), time.Minute, 600) // no longer hot by the end
		s.serve(80_000, diagUniform(r, 1000).with(r, 0.25, diagOne(1)).with(r, 0.5, diagOne(2)), 40*time.Second, 400)

		report, stats := s.Diagnose(), s.Stats()
		for i, want := range []levee.KeyRate{{Key: "2", PerSecond: 1000}, {Key: "1", PerSecond: 250}} {
			if got := report.HotKeys[i]; got.Key != want.Key || math.Abs(got.PerSecond/want.PerSecond-1) > 0.15 {
				t.Errorf("hot key %d is %+v, want %+v", i, got, want)
			}
		}
		var sum levee.Second
		for _, second := range report.Timeline {
			sum.Hits, sum.Misses, sum.Fetches = sum.Hits+second.Hits, sum.Misses+second.Misses, sum.Fetches+second.Fetches
		}
		last := report.Timeline[len(report.Timeline)-1]
		if sum != (levee.Second{Hits: stats.Hits, Misses: stats.Misses, Fetches: stats.Fetches}) ||
			last.Hits != 2000 || time.Since(last.Start) != time.Second {
			t.Errorf("the timeline sums to %+v and ends with %+v; the stats are %+v", sum, last, stats)
		}

		time.Sleep(11 * time.Minute)
		if r := s.Diagnose(); len(r.Findings)+len(r.HotKeys)+len(r.Curve)+len(r.Timeline) > 0 {
			t.Errorf("an idle loader reports %+v", r)
		}
	})
}

func TestDiagnoseAtExtremeSettings(t *testing.T) {
	for _, config := range []diagConfig{
		{Capacity: 1, TTL: 1},
		{Capacity: 3, TTL: math.MaxInt64, Jitter: levee.Off},
		{Capacity: math.MaxInt64, TTL: time.Hour, Weigh: func(key, _ int) int64 { return math.MaxInt64 >> (key % 64) }},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newDiagService(t, config, 0)
			s.serve(3000, diagZipf(rand.New(rand.NewPCG(1, 2)), 0.8, 500), time.Second, 100)
			var last int64
			for _, p := range s.Diagnose().Curve {
				if p.Capacity <= last || !(p.HitRatio >= 0 && p.HitRatio <= 1) {
					t.Errorf("at capacity %d the curve is %+v", config.Capacity, s.Diagnose().Curve)
				}
				last = p.Capacity
			}
		})
	}
}

func TestDiagnoseWhileLoading(t *testing.T) {
	s := newDiagService(t, diagConfig{Capacity: 100, TTL: time.Hour}, 0)
	var readers sync.WaitGroup
	for seed := range uint64(4) {
		readers.Go(func() {
			keys := diagUniform(rand.New(rand.NewPCG(seed, 0)), 400)
			for range 10 {
				stop := s.ObserveFetches(func(time.Duration) {})
				s.read(300, keys)
				s.Diagnose()
				stop()
			}
		})
	}
	readers.Wait()
	var timed uint64
	for _, n := range s.FetchTimes().Counts {
		timed += n
	}
	if !maps.Equal(s.found(), diagFindings{levee.Thrashing: false}) || timed != s.Stats().Fetches {
		t.Errorf("%d of %d fetches were timed; findings: %+v", timed, s.Stats().Fetches, s.Diagnose().Findings)
	}
}

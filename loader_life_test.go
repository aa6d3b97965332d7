package levee_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee"
)

func TestLoaderTTLCountsFromTheStartOfTheFetch(t *testing.T) {
	ldEachTier(t, "", func(t *testing.T, config ldConfig) {
		o := &ldOrigin{delay: 10 * time.Second}
		config.Jitter, config.RefreshAhead, config.MaxFetches = levee.Off, levee.Off, 1
		l := o.loader(t, config)
		ldStart(t.Context(), l, "ahead")
		ldWant(t, l, "a", "a@0") // queued for 10 s, fetched for 10 s
		o.change("a")
		ldSleep(50*time.Second - 1)
		ldWant(t, l, "a", "a@0")
		ldSleep(1)
		ldWant(t, l, "a", "a@1")
	})
	ldEachTier(t, "a fetch longer than the TTL", func(t *testing.T, config ldConfig) {
		o := &ldOrigin{delay: 2 * time.Second}
		config.TTL = time.Second
		l := o.loader(t, config)
		ldWant(t, l, "a", "a@0")
		ldWant(t, l, "a", "a@0")
		o.wantFetches(t, 2)
	})
}

func TestLoaderTTLOfAndJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := &ldOrigin{}
		ttls := map[byte]time.Duration{'s': 10 * time.Second, 'l': time.Hour, 'z': 0, 'm': -1}
		l := o.loader(t, ldConfig{RefreshAhead: levee.Off, TTLOf: func(key, _ string) time.Duration { return ttls[key[0]] }})
		refetched := func(prefix string) int {
			before := o.fetches()
			_, err := l.LoadMany(t.Context(), ldKeys(prefix, 400))
			ldOK(t, err)
			return o.fetches() - before
		}
		for _, prefix := range []string{"s", "s'", "l", "z", "z", "m", "m"} {
			ldEqual(t, "fetches of "+prefix, refetched(prefix), 400)
		}
		ldSleep(9 * time.Second)
		ldEqual(t, "expired before the jitter", refetched("s"), 0)
		ldSleep(500 * time.Millisecond)
		if n := refetched("s"); n < 130 || n > 270 {
			t.Fatalf("%d of 400 expired half way through the jitter", n)
		}
		ldSleep(500 * time.Millisecond)
		ldEqual(t, "expired at their own TTL", refetched("s'"), 400)
		ldSleep(50 * time.Second)
		ldEqual(t, "expired at the loader's TTL", refetched("l"), 400)
	})
}

func TestLoaderKeepsAPopularKeyWarm(t *testing.T) {
	const ttl = time.Second
	for _, delay := range []time.Duration{0, 50 * time.Millisecond, 200 * time.Millisecond} {
		for name, capacity := range map[string]int64{"alone": 0, "shared": 10, "tier only": levee.Off} {
			ldRun(t, fmt.Sprint(name, " ", delay), func(t *testing.T) {
				start := time.Now()
				config := levee.LoaderConfig[int, int]{TTL: ttl, Capacity: capacity,
					Fetch: func(ctx context.Context, _ int) (int, error) {
						began := int(time.Since(start).Milliseconds())
						time.Sleep(delay)
						return began, ctx.Err()
					}}
				if capacity != 0 {
					config.Tier = ldTier(t)
				}
				l := ldNew(t, config)
				for i := range 1000 {
					ctx, cancel := context.WithCancel(t.Context())
					asked := time.Now()
					ms, err := l.Load(ctx, 0)
					began := start.Add(time.Duration(ms) * time.Millisecond)
					cancel() // the refresh must outlive the request that set it off
					if err != nil || time.Since(began) >= ttl || i > 0 && time.Since(asked) > 0 {
						t.Fatalf("read %d waited %v for a value aged %v: %v", i, time.Since(asked), time.Since(began), err)
					}
					time.Sleep(ttl / 100)
				}
				if s := l.Stats(); s.Fetches > 21 {
					t.Fatalf("%d fetches in ten TTLs", s.Fetches)
				}
				time.Sleep(delay)
			})
		}
	}
}

func TestLoaderSpreadsAnAvalanche(t *testing.T) {
	const keys, ttl, span = 1000, 3 * time.Second, 12 * time.Second
	for _, instances := range []int{1, 4} {
		ldRun(t, fmt.Sprint(instances, " instances"), func(t *testing.T) {
			o := &ldOrigin{delay: 50 * time.Millisecond}
			loaders := []*ldLoader{o.loader(t, ldConfig{TTL: ttl})}
			if instances > 1 {
				loaders, _ = ldFleet(t, o, instances, ldConfig{TTL: ttl})
			}
			names, random := ldKeys("k", keys), rand.New(rand.NewPCG(1, 2))
			var readers sync.WaitGroup
			read := func(key string) {
				l := loaders[random.IntN(instances)]
				readers.Go(func() {
					if _, err := l.Load(t.Context(), key); err != nil {
						t.Error(err)
					}
				})
			}
			for _, key := range names {
				read(key)
			}
			readers.Wait()
			for range span / time.Millisecond {
				for range 10 {
					read(names[random.IntN(keys)])
				}
				time.Sleep(time.Millisecond)
			}
			readers.Wait()
			ldSleep(time.Second)

			starts, peak := o.starts[keys:], 0
			for i, at := range starts {
				end, _ := slices.BinarySearchFunc(starts, at.Add(100*time.Millisecond), time.Time.Compare)
				peak = max(peak, end-i)
			}
			extra := float64(len(starts))/float64(keys*span/ttl) - 1
			t.Logf("at most %d fetches in 100 ms, and %.1f%% more than one a TTL", peak, 100*extra)
			if peak > 107 || extra > 0.2 {
				t.Fail()
			}
		})
	}
}

func TestLoaderFailedRefreshBacksOff(t *testing.T) {
	for name, capacity := range map[string]int64{"held": 10, "tier only": levee.Off} {
		ldRun(t, name, func(t *testing.T) {
			o := &ldOrigin{delay: 10 * time.Second} // which makes the refresh due by 40 s
			l := o.loader(t, ldConfig{Jitter: levee.Off, Capacity: capacity, Tier: ldTier(t)})
			ldWant(t, l, "a", "a@0")
			o.set(0, errLdDown)
			for range 499 {
				ldSleep(100 * time.Millisecond)
				ldWant(t, l, "a", "a@0")
			}

			if tries := o.fetches() - 1; tries < 3 || tries > 7 {
				t.Fatalf("%d tries at a refresh", tries)
			}
			ldSleep(100 * time.Millisecond)
			ldWantErr(t, l, "a", errLdDown)
		})
	}
}

func TestLoaderRefreshReplacesWhatIsHeld(t *testing.T) {
	ldEachTier(t, "", func(t *testing.T, config ldConfig) {
		next := map[string]string{"gone": "old", "unkept": "old"}
		config.Jitter = levee.Off
		config.TTLOf = func(_, value string) time.Duration { return map[string]time.Duration{"old": time.Hour}[value] }
		config.Fetch = func(_ context.Context, key string) (string, error) {
			if value, ok := next[key]; ok {
				return value, nil
			}
			return "", fmt.Errorf("no row: %w", levee.ErrNotFound)
		}
		l := ldNew(t, config)
		for _, pause := range []time.Duration{59 * time.Second, 0} {
			ldWant(t, l, "gone", "old")
			ldWant(t, l, "unkept", "old")
			ldSleep(pause)
			next = map[string]string{"unkept": "new"}
		}
		ldWantErr(t, l, "gone", levee.ErrNotFound)
		ldEqual(t, "Len", l.Len(), 0)
		ldEqual(t, "Refreshes", l.Stats().Refreshes, 2)
	})
}

// ldEachHolder runs a test with a value held in process, and with one that only the tier holds.
func ldEachHolder(t *testing.T, name string, config ldConfig, test func(*testing.T, *ldOrigin, *ldLoader)) {
	config.Jitter = levee.Off
	for _, holder := range []string{"process", "tier", "another instance"} {
		ldRun(t, name+" in "+holder, func(t *testing.T) {
			o, config := &ldOrigin{}, config
			if holder != "process" {
				config.Tier = ldTier(t)
			}
			if holder == "tier" {
				config.Capacity = levee.Off
			}
			l := o.loader(t, config)
			ldWant(t, l, "a", "a@0")
			if holder == "another instance" {
				l = o.loader(t, config)
			}
			o.change("a")
			ldSleep(61 * time.Second)
			test(t, o, l)
		})
	}
}

func TestLoaderStaleWhileRevalidate(t *testing.T) {
	config := ldConfig{StaleWhileRevalidate: time.Minute}
	ldEachHolder(t, "serves at once", config, func(t *testing.T, o *ldOrigin, l *ldLoader) {
		o.set(time.Second, nil)
		ldTakes(t, 0, func() {
			for range 3 {
				ldWant(t, l, "a", "a@0")
			}
		})
		ldSleep(time.Second)
		ldWant(t, l, "a", "a@1")
		o.wantFetches(t, 2)
		ldEqual(t, "StaleHits", l.Stats().StaleHits, 3)
	})
	ldEachHolder(t, "ends", config, func(t *testing.T, _ *ldOrigin, l *ldLoader) {
		ldSleep(59 * time.Second)
		ldWant(t, l, "a", "a@1")
	})
	ldEachHolder(t, "is invalidated", config, func(t *testing.T, _ *ldOrigin, l *ldLoader) {
		ldOK(t, l.Invalidate(t.Context(), "a"))
		ldWant(t, l, "a", "a@1")
	})
}

func TestLoaderStaleIfError(t *testing.T) {
	config := ldConfig{StaleIfError: time.Minute, MaxFetches: 1, Timeout: 5 * time.Second}
	ldEachHolder(t, "a failure", config, func(t *testing.T, o *ldOrigin, l *ldLoader) {
		o.set(0, errLdDown)
		ldWant(t, l, "a", "a@0")
		o.set(0, nil)
		ldWant(t, l, "a", "a@1")
		ldEqual(t, "StaleFallbacks", l.Stats().StaleFallbacks, 1)
	})
	ldEachHolder(t, "a refusal", config, func(t *testing.T, o *ldOrigin, l *ldLoader) {
		o.set(time.Hour, nil)
		ldStart(t.Context(), l, "b")
		ldTakes(t, 5*time.Second, func() { ldWant(t, l, "a", "a@0") })
	})
	ldEachHolder(t, "ends during the fetch", config, func(t *testing.T, o *ldOrigin, l *ldLoader) {
		ldSleep(58 * time.Second)
		o.set(time.Second, errLdDown)
		ldWantErr(t, l, "a", errLdDown)
	})
	ldEachHolder(t, "is invalidated during the fetch", config, func(t *testing.T, o *ldOrigin, l *ldLoader) {
		o.set(time.Second, errLdDown)
		c := ldStart(t.Context(), l, "a")
		ldOK(t, l.Invalidate(t.Context(), "a"))
		c.want(t, "", errLdDown)
	})
	both := ldConfig{StaleWhileRevalidate: 1100 * time.Millisecond, StaleIfError: time.Minute}
	ldEachHolder(t, "a load is not held off as a refresh is", both, func(t *testing.T, o *ldOrigin, l *ldLoader) {
		o.set(0, errLdDown)
		ldWant(t, l, "a", "a@0")
		ldSleep(100 * time.Millisecond)
		o.set(0, nil)
		ldWant(t, l, "a", "a@1")
	})
	config.SoftTimeout = time.Second
	ldEachHolder(t, "a slow fetch", config, func(t *testing.T, o *ldOrigin, l *ldLoader) {
		o.set(3*time.Second, nil)
		ldTakes(t, time.Second, func() { ldWant(t, l, "a", "a@0") })
		ldTakes(t, 0, func() { ldWant(t, l, "a", "a@0") })
		ldSleep(2 * time.Second)
		ldWant(t, l, "a", "a@1")
		ldTakes(t, 3*time.Second, func() { ldWant(t, l, "cold", "cold@0") })
	})
	ldEachHolder(t, "a prompt fetch", config, func(t *testing.T, o *ldOrigin, l *ldLoader) {
		o.set(time.Second/2, nil)
		ldWant(t, l, "a", "a@1")
	})
}

func TestLoaderExtremeDurations(t *testing.T) {
	for _, d := range []time.Duration{1, math.MaxInt64} {
		ldEachTier(t, d.String(), func(t *testing.T, config ldConfig) {
			o := &ldOrigin{}
			config.TTL, config.NotFoundTTL, config.StaleWhileRevalidate, config.StaleIfError = d, d, d, d
			config.Timeout, config.SoftTimeout, config.MaxLag = math.MaxInt64, math.MaxInt64-1, math.MaxInt64
			config.Capacity, config.MaxFetches, config.RefreshAhead = math.MaxInt64, math.MaxInt, 0.01
			config.KnownKeys, config.KnownKeysEvery = ldKnown("a", "none"), math.MaxInt64
			l := o.loader(t, config)
			for range 2 {
				ldSleep(time.Minute)
				ldWant(t, l, "a", "a@0")
				ldWantErr(t, l, "none", levee.ErrNotFound)
				ldWantErr(t, l, "unknown", levee.ErrNotFound)
			}
			o.wantFetches(t, map[bool]int{true: 4, false: 2}[d == 1])
		})
	}
}

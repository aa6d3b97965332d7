package levee_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee"
)

func TestLoaderInvalidation(t *testing.T) {
	for how, invalidate := range ldInvalidations {
		each := func(name string, test func(t *testing.T, o *ldOrigin, l *ldLoader, change func(key string))) {
			ldEachTier(t, how+" "+name, func(t *testing.T, config ldConfig) {
				o := &ldOrigin{delay: time.Second}
				config.Tags, config.Jitter = ldTags, levee.Off
				l := o.loader(t, config)
				test(t, o, l, func(key string) {
					o.change(key)
					ldOK(t, invalidate(t.Context(), l, key))
				})
			})
		}
		each("drops a value", func(t *testing.T, o *ldOrigin, l *ldLoader, change func(string)) {
			ldWant(t, l, "a", "a@0")
			ldWant(t, l, "b", "b@0")
			change("a")
			ldWant(t, l, "a", "a@1")
			ldWant(t, l, "b", "b@0")
			o.wantFetches(t, map[bool]int{true: 4, false: 3}[how == "clear"])
		})
		each("drops an absence", func(t *testing.T, _ *ldOrigin, l *ldLoader, change func(string)) {
			ldWantErr(t, l, "none", levee.ErrNotFound)
			change("none")
			ldWant(t, l, "none", "none@1")
		})
		each("leaves a fetch to its waiters", func(t *testing.T, o *ldOrigin, l *ldLoader, change func(string)) {
			first, second := ldStart(t.Context(), l, "a"), ldStart(t.Context(), l, "a")
			change("a")
			o.set(0, nil)
			ldTakes(t, 0, func() { ldWant(t, l, "a", "a@1") })
			first.want(t, "a@0", nil)
			second.want(t, "a@0", nil)
			ldWant(t, l, "a", "a@1")
			ldEqual(t, "Discarded", l.Stats().Discarded, 1)
		})
		each("keeps a fetch's absence out", func(t *testing.T, _ *ldOrigin, l *ldLoader, change func(string)) {
			c := ldStart(t.Context(), l, "none")
			change("none")
			c.want(t, "", levee.ErrNotFound)
			ldWant(t, l, "none", "none@1")
		})
		each("keeps a refresh out", func(t *testing.T, o *ldOrigin, l *ldLoader, change func(string)) {
			ldWant(t, l, "a", "a@0")
			ldSleep(58 * time.Second)
			ldStart(t.Context(), l, "a").want(t, "a@0", nil)
			o.wantFetches(t, 2)
			change("a")
			ldSleep(time.Second)
			ldWant(t, l, "a", "a@1")
		})
		each("spoils a write", func(t *testing.T, o *ldOrigin, l *ldLoader, change func(string)) {
			_, err := l.Write(t.Context(), "a", func(context.Context) (string, error) {
				defer change("a")
				return o.change("a"), nil
			})
			ldOK(t, err)
			ldWant(t, l, "a", "a@2")
		})
		each("drops a written value", func(t *testing.T, o *ldOrigin, l *ldLoader, change func(string)) {
			_, err := ldWrite(t.Context(), l, o, "a")
			ldOK(t, err)
			change("a")
			ldWant(t, l, "a", "a@2")
		})
		each("needs no live context", func(t *testing.T, o *ldOrigin, l *ldLoader, _ func(string)) {
			ldWant(t, l, "a", "a@0")
			o.change("a")
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			if err := invalidate(ctx, l, "a"); err != nil && !errors.Is(err, levee.ErrPending) {
				t.Fatal(err)
			}
			ldWant(t, l, "a", "a@1")
		})
	}
}

func TestLoaderInvalidatesAHugeTag(t *testing.T) {
	keys := ldKeys("k", 20_000)
	o := &ldOrigin{}
	var l *ldLoader
	l = o.loader(t, ldConfig{Capacity: 30_000, TTL: time.Hour, Tags: ldTags, FetchMany: o.fetchMany,
		Fetch: func(ctx context.Context, key string) (string, error) {
			if key == "k-parent" {
				return l.Load(ctx, keys[len(keys)-1])
			}
			return o.fetch(ctx, key)
		}})
	for range 3 {
		ldWant(t, l, "k-parent", "k19999@"+fmt.Sprint(o.versions["k19999"]))
		ldOK(t, l.Invalidate(t.Context(), "k19999")) // so that the child is the last to go
		_, err := l.LoadMany(t.Context(), keys)
		ldOK(t, err)
		want, held := o.change("k19999"), l.Len()

		var all sync.WaitGroup
		for range 2 { // neither may return while the other has keys left to drop
			all.Go(func() {
				if err := l.InvalidateTags(t.Context(), "k"); err != nil {
					t.Error(err)
				}
				if got, _ := l.Load(t.Context(), "k19999"); got != want {
					t.Errorf("got %q after the invalidation, want %q", got, want)
				}
			})
		}
		for l.Len() == held {
			runtime.Gosched()
		}
		ldWant(t, l, "k-parent", want) // most likely while the tag is half dropped
		all.Wait()
	}
}

func TestLoaderWrite(t *testing.T) {
	ldEachTier(t, "keeps its value for a TTL from its start", func(t *testing.T, config ldConfig) {
		o := &ldOrigin{}
		config.Jitter, config.RefreshAhead = levee.Off, levee.Off
		l := o.loader(t, config)
		ldWantErr(t, l, "none", levee.ErrNotFound)
		ldGo(func() (string, error) {
			return l.Write(t.Context(), "none", func(context.Context) (string, error) {
				time.Sleep(time.Second)
				return "written", nil
			})
		}).want(t, "written", nil)
		ldSleep(59*time.Second - 1)
		ldWant(t, l, "none", "written")
		ldSleep(1)
		ldWantErr(t, l, "none", levee.ErrNotFound)
	})
	ldEachTier(t, "wins over a fetch", func(t *testing.T, config ldConfig) {
		o := &ldOrigin{delay: time.Second}
		l := o.loader(t, config)
		c := ldStart(t.Context(), l, "a")
		_, err := ldWrite(t.Context(), l, o, "a")
		ldOK(t, err)
		c.want(t, "a@0", nil)
		ldWant(t, l, "a", "a@1")
		o.wantFetches(t, 1)
	})
	for name, exit := range map[string]func(){"panic": func() { panic(errLdDown) }, "Goexit": runtime.Goexit} {
		ldEachTier(t, "invalidates after a "+name, func(t *testing.T, config ldConfig) {
			o := &ldOrigin{}
			l := o.loader(t, config)
			ldWant(t, l, "a", "a@0")
			var panicked any
			<-ldGo(func() (string, error) {
				defer func() { panicked = recover() }()
				return l.Write(t.Context(), "a", func(context.Context) (string, error) {
					defer exit()
					return o.change("a"), nil
				})
			}).done
			ldEqual(t, "the caller saw the panic", panicked != nil, name == "panic")
			ldWant(t, l, "a", "a@1")
		})
	}
	for _, second := range []time.Duration{time.Second, 3 * time.Second} { // it ends first, or last
		for _, instances := range []int{0, 1, 2} {
			ldRun(t, fmt.Sprint("keeps neither of two that overlap ", second, " ", instances), func(t *testing.T) {
				o := &ldOrigin{}
				loaders := []*ldLoader{o.loader(t, ldConfig{})}
				if instances > 0 {
					loaders, _ = ldFleet(t, o, instances, ldConfig{})
				}
				for i, takes := range []time.Duration{2 * time.Second, second} {
					ldGo(func() (string, error) {
						return loaders[i%len(loaders)].Write(t.Context(), "a", func(context.Context) (string, error) {
							time.Sleep(takes)
							return "written", nil
						})
					})
				}
				for range 3 {
					ldSleep(time.Second)
					for _, l := range loaders {
						ldWant(t, l, "a", "a@0")
					}
				}
			})
		}
	}
}

func TestLoaderOnRemove(t *testing.T) {
	ldEachTier(t, "hears each cause once, and may use the loader", func(t *testing.T, config ldConfig) {
		o := &ldOrigin{}
		var l *ldLoader
		heard := make(chan string, 10)
		config.Capacity, config.Policy, config.Tags, config.Jitter = 1, levee.LRU, ldTags, levee.Off
		config.OnRemove = func(_, value string, cause levee.Cause) {
			_, _ = l.Load(context.Background(), "none")
			_ = l.Invalidate(context.Background(), "none")
			if cause == levee.Evicted {
				_ = l.Stats()
			}
			heard <- value + " " + cause.String()
			panic("which harms nobody")
		}
		l = o.loader(t, config)
		hear := func(want string) {
			t.Helper()
			ldEqual(t, "calls of OnRemove", len(heard), 1)
			ldEqual(t, "OnRemove heard", <-heard, want)
		}
		ldWant(t, l, "a", "a@0")
		ldWant(t, l, "b", "b@0")
		hear("a@0 evicted")
		ldSleep(59 * time.Second)
		ldStart(t.Context(), l, "b").want(t, "b@0", nil)
		hear("b@0 replaced")
		ldSleep(63 * time.Second)
		hear("b@0 expired")
		for _, invalidate := range ldInvalidations {
			ldWant(t, l, "c", "c@0")
			ldOK(t, invalidate(t.Context(), l, "c"))
			hear("c@0 deleted")
		}
		ldWant(t, l, "d", "d@0")
		ldOK(t, l.Close())
		hear("d@0 deleted")
	})
}

func TestLoaderWeighs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := &ldOrigin{}
		l := o.loader(t, ldConfig{Capacity: 10, Weigh: func(key, _ string) int64 { return int64(len(key)) - 2 }})
		for range 2 {
			for _, key := range []string{"a", "123456", "far too heavy to keep"} {
				ldWant(t, l, key, key+"@0")
			}
		}
		o.wantFetches(t, 4)
		ldEqual(t, "Weight", l.Weight(), 5)
	})
}

func TestLoaderMemoryFollowsWhatItHolds(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	l := ldNew(t, levee.LoaderConfig[int, int]{Capacity: 100, TTL: time.Hour,
		Tags: func(key int) []string { return []string{"all", fmt.Sprint(key)} },
		Fetch: func(_ context.Context, key int) (int, error) {
			return key, []error{nil, errLdDown, levee.ErrNotFound, nil}[key%4]
		}})
	churn := func(from int) {
		for key := from; key < from+20_000; key++ {
			_, _ = l.Load(t.Context(), key)
			if key%5 == 0 {
				_, _ = l.Write(t.Context(), key, func(context.Context) (int, error) { return 0, []error{nil, errLdDown}[key%2] })
			}
		}
	}
	churn(0)
	churn(20_000)
	before := heap()
	churn(40_000)
	if grown := heap() - before; grown > 400<<10 {
		t.Fatalf("the heap grew by %d bytes", grown)
	}
	runtime.KeepAlive(l)
}

func TestLoaderOnRemoveHoldsUpOnlyTheLoadThatEvicts(t *testing.T) {
	ldEachTier(t, "a slow one", func(t *testing.T, config ldConfig) {
		o := &ldOrigin{delay: time.Second}
		config.Capacity = 1
		config.OnRemove = func(key, _ string, _ levee.Cause) {
			if key == "a" {
				time.Sleep(time.Minute)
			}
		}
		l := o.loader(t, config)
		ldWant(t, l, "a", "a@0")
		ldStart(t.Context(), l, "b")
		ldTakes(t, time.Second, func() { ldWant(t, l, "b", "b@0") })
		ldSleep(time.Minute)
	})
	ldEachTier(t, "one that loads a key whose fetch waits for this flight", func(t *testing.T, config ldConfig) {
		var l *ldLoader
		config.Capacity = 1
		config.Fetch = func(ctx context.Context, key string) (string, error) {
			if key == "parent" {
				return l.Load(ctx, "child")
			}
			return key, nil
		}
		config.OnRemove = func(key, _ string, _ levee.Cause) {
			if key == "a" {
				_, _ = l.Load(context.Background(), "parent")
			}
		}
		l = ldNew(t, config)
		ldWant(t, l, "a", "a")
		ldTakes(t, 0, func() { ldWant(t, l, "parent", "child") })
	})
}

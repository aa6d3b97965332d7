package levee_test

import (
	"bytes"
	"log"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee"
)

// cacheRemovals are the ways in which values leave a full cache of keys 0 to 3
// with a TTL of a minute.
var cacheRemovals = []struct {
	name   string
	cause  levee.Cause
	values int
	remove func(cacheOfInts)
}{
	{"eviction", levee.Evicted, 1, func(c cacheOfInts) { c.Set(4, 4) }},
	{"eviction by Update", levee.Evicted, 1, func(c cacheOfInts) { c.Update(4, func(int, bool) (int, bool) { return 4, true }) }},
	{"Resize", levee.Evicted, 3, func(c cacheOfInts) { _ = c.Resize(1) }},
	{"overwrite", levee.Replaced, 1, func(c cacheOfInts) { c.Set(1, 9) }},
	{"refused overwrite", levee.Replaced, 1, func(c cacheOfInts) { c.SetTTL(1, 9, 0) }},
	{"Update", levee.Replaced, 1, func(c cacheOfInts) { c.Update(1, func(int, bool) (int, bool) { return 9, true }) }},
	{"Update that deletes", levee.Deleted, 1, func(c cacheOfInts) { c.Update(1, func(int, bool) (int, bool) { return 0, false }) }},
	{"Delete", levee.Deleted, 1, func(c cacheOfInts) { c.Delete(1) }},
	{"Clear", levee.Deleted, 4, func(c cacheOfInts) { c.Clear() }},
	{"expiry", levee.Expired, 4, func(cacheOfInts) { time.Sleep(time.Minute + cacheSweepBound); synctest.Wait() }},
}

// cacheEachRemoval runs each removal, calling during from OnRemove, and checks
// the causes reported and that the cache still works.
func cacheEachRemoval(t *testing.T, during func(c cacheOfInts, key int)) {
	cacheEachPolicy(t, func(t *testing.T, policy levee.Policy) {
		for _, removal := range cacheRemovals {
			t.Run(removal.name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var c cacheOfInts
					var mu sync.Mutex
					var causes []levee.Cause
					var over atomic.Bool
					c = cacheNew(t, levee.Config[int, int]{Capacity: 4, Policy: policy, TTL: time.Minute, OnRemove: func(k, _ int, cause levee.Cause) {
						if !over.Load() {
							mu.Lock()
							causes = append(causes, cause)
							mu.Unlock()
							during(c, k)
						}
					}})
					cacheFill(c, 0, 4)
					cacheSurvive(func() { removal.remove(c) })
					over.Store(true)
					mu.Lock()
					defer mu.Unlock()
					if want := slices.Repeat([]levee.Cause{removal.cause}, removal.values); !slices.Equal(causes, want) {
						t.Errorf("OnRemove had %v; want %v", causes, want)
					}
					cacheWantUsable(t, c)
				})
			})
		}
	})
}

// cacheSurvive runs a call that may panic or end its goroutine, and reports whether it returned.
func cacheSurvive(call func()) (returned bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { _ = recover() }()
		call()
		returned = true
	}()
	<-done
	return returned
}

// cacheWantUsable takes a cache with a TTL of a minute, in a bubble.
func cacheWantUsable(t *testing.T, c cacheOfInts) {
	t.Helper()
	for k := range 20 {
		c.Set(k, 1)
		if v, _ := c.Get(k); v != 1 {
			t.Fatalf("afterwards key %d has %d; want 1", k, v)
		}
	}
	if int64(c.Len()) != c.Capacity() || c.Weight() != c.Capacity() {
		t.Errorf("afterwards it fills to Len %d, Weight %d, of %d", c.Len(), c.Weight(), c.Capacity())
	}
	time.Sleep(time.Minute + cacheSweepBound)
	synctest.Wait()
	if c.Len() != 0 {
		t.Errorf("afterwards %d expired entries stay", c.Len())
	}
}

func TestCacheOnRemoveMayUseTheCache(t *testing.T) {
	cacheEachRemoval(t, func(c cacheOfInts, key int) {
		c.Get(key)
		c.Peek(key)
		c.Stats()
		c.Len()
		c.Weight()
		c.Delete(-1)
		c.SetTTL(-1, 0, 0)
		c.Update(-1, func(int, bool) (int, bool) { return 0, false })
		_ = c.Resize(c.Capacity())
		cacheReadMethods["All"](c, -1)
	})
}

func TestCacheOnRemoveMayPutTheValueBack(t *testing.T) {
	cacheEachPolicy(t, func(t *testing.T, policy levee.Policy) {
		for _, removal := range cacheRemovals {
			synctest.Test(t, func(t *testing.T) {
				var c cacheOfInts
				var done atomic.Bool
				c = cacheNew(t, levee.Config[int, int]{Capacity: 4, Policy: policy, TTL: time.Minute, OnRemove: func(k, _ int, _ levee.Cause) {
					if done.CompareAndSwap(false, true) {
						c.Clear()
						c.Set(k, 77)
					}
				}})
				cacheFill(c, 0, 4)
				removal.remove(c)
				var values []int
				for _, v := range c.All() {
					values = append(values, v)
				}
				if !slices.Equal(values, []int{77}) {
					t.Errorf("%s left %v; want what OnRemove wrote", removal.name, values)
				}
			})
		}
	})
}

func TestCacheSurvivesAPanicInOnRemove(t *testing.T) {
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	cacheEachRemoval(t, func(cacheOfInts, int) { panic("a secret key") })
	if text := logged.String(); !strings.Contains(text, "OnRemove") || strings.Contains(text, "a secret key") {
		t.Errorf("a panic on expiry has no caller, and must be logged without its value; the log has %q", text)
	}
}

func TestCacheSurvivesGoexitInOnRemove(t *testing.T) {
	var exited sync.Map
	cacheEachRemoval(t, func(c cacheOfInts, _ int) {
		if _, again := exited.Swap(c, true); !again {
			runtime.Goexit()
		}
	})
}

func TestCacheSurvivesFailureOfOtherUserCode(t *testing.T) {
	const poison = 13
	cacheEachPolicy(t, func(t *testing.T, policy levee.Policy) {
		for _, fail := range []func(){func() { panic("user code") }, runtime.Goexit} {
			for name, call := range map[string]func(cacheOfInts){
				"Weigh in an overwrite": func(c cacheOfInts) { c.Set(1, poison) },
				"Weigh in an insert":    func(c cacheOfInts) { c.Set(9, poison) },
				"Weigh in Update":       func(c cacheOfInts) { c.Update(1, func(int, bool) (int, bool) { return poison, true }) },
				"Update of a held key":  func(c cacheOfInts) { c.Update(1, func(int, bool) (int, bool) { fail(); return 0, false }) },
				"Update of a new key":   func(c cacheOfInts) { c.Update(9, func(int, bool) (int, bool) { fail(); return 0, true }) },
				"a loop over All":       func(c cacheOfInts) { c.All()(func(int, int) bool { fail(); return true }) },
			} {
				synctest.Test(t, func(t *testing.T) {
					c := cacheNew(t, levee.Config[int, int]{Capacity: 4, Policy: policy, TTL: time.Minute, Weigh: func(_, v int) int64 {
						if v == poison {
							fail()
						}
						return 1
					}})
					cacheFill(c, 0, 4)
					if cacheSurvive(func() { call(c) }) {
						t.Errorf("%s: the failure did not reach the caller", name)
					}
					if v, _ := c.Get(1); v != 1 || c.Len() != 4 {
						t.Errorf("%s: the failure left key 1 with %d, and Len %d", name, v, c.Len())
					}
					cacheWantUsable(t, c)
				})
			}
		}
	})
}

func TestCachePanicsOnAnUnhashableKeyAsAMapDoes(t *testing.T) {
	cacheEachPolicy(t, func(t *testing.T, policy levee.Policy) {
		c := cacheNew(t, levee.Config[any, int]{Capacity: 2, Policy: policy})
		c.Set(1, 1)
		for method, call := range map[string]func(){
			"Get":    func() { c.Get([]int{}) },
			"Set":    func() { c.Set([]int{}, 0) },
			"Delete": func() { c.Delete([]int{}) },
			"Update": func() { c.Update([]int{}, func(int, bool) (int, bool) { return 0, true }) },
		} {
			if cacheSurvive(call) || !c.Set(2, 2) || c.Len() != 2 {
				t.Errorf("%s did not panic, or harmed the cache", method)
			}
		}
	})
}

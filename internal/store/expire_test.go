package store

import (
	"bytes"
	"log"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// Resetting a bubble's timer from outside would end the process.
func TestStoreOutlivesABubble(t *testing.T) {
	made := map[string]*Store[int, int]{"outside": newStore(Config[int, int]{Capacity: 10})}
	synctest.Test(t, func(*testing.T) {
		made["inside"] = newStore(Config[int, int]{Capacity: 10})
		for _, s := range made {
			s.Set(1, 1, 1, time.Second)
		}
		time.Sleep(time.Minute)
	})
	for where, s := range made {
		s.Set(2, 2, 1, time.Hour)
		if _, ok := s.Peek(2); !ok || s.Len() != 1 {
			t.Errorf("made %s: found %v, with %d entries", where, ok, s.Len())
		}
	}
}

func TestStoreMadeOutsideExpiresInABubble(t *testing.T) {
	for _, idle := range []time.Duration{0, time.Minute} {
		s := newStore(Config[int, int]{Capacity: 100, IdleTTL: idle})
		synctest.Test(t, func(t *testing.T) {
			for k := range 100 {
				s.Set(k, k, 1, time.Minute)
			}
			time.Sleep(time.Minute)
			for i := range 200 {
				if s.Getter()(i%100) != nil {
					t.Fatalf("IdleTTL %v: key %d outlived its TTL", idle, i%100)
				}
			}
		})
	}
}

func TestSweepEndsThoughEveryCallbackExits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const entries = 2000 // several batches
		var told atomic.Int32
		s := newStore(Config[int, int]{Capacity: entries, OnRemove: func(int, int, Cause) {
			told.Add(1)
			runtime.Goexit()
		}})
		for k := range entries {
			s.Set(k, k, 1, time.Second)
		}
		time.Sleep(3 * time.Second)
		if told.Load() != entries || s.Len() != 0 {
			t.Errorf("%d of %d were reported, and %d are left", told.Load(), entries, s.Len())
		}
	})
}

// A goroutine's stack trace shows the arguments of each call.
func TestPanicInASweepIsLoggedWithoutTheKey(t *testing.T) {
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	synctest.Test(t, func(*testing.T) {
		s := newStore(Config[int, int]{Capacity: 1, OnRemove: func(k, _ int, _ Cause) {
			runtime.Gosched()
			panic(k)
		}})
		s.Set(0x5ec2e7ed, 1, 1, time.Second)
		time.Sleep(3 * time.Second)
		s.Len()
	})
	if text := logged.String(); !strings.Contains(text, t.Name()) || strings.Contains(text, "5ec2e7ed") {
		t.Errorf("the log must name the callback and not the key:\n%s", text)
	}
}

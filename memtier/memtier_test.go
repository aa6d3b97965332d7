package memtier

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee/tier"
	"github.com/levee/levee/tier/tiertest"
)

func TestConformance(t *testing.T) {
	var latest *Tier
	tiertest.Run(t, tiertest.Harness{
		New: func(*testing.T) tier.Tier {
			latest = New()
			return latest
		},
		Flush: func(*testing.T) {
			clear(latest.entries)
			clear(latest.tokens)
			clear(latest.logs)
		},
	})
}

func TestWhatHasExpiredIsFreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New()
		for i := range 10_000 {
			name := strconv.Itoa(i)
			key := tier.Key{Name: name, Variant: "v"}
			a := m.Acquire(t.Context(), "s", []tier.Claim{{Key: key, Owner: 1}}, time.Minute)[0]
			if i%2 == 0 {
				m.Settle(t.Context(), "s", []tier.Fill{{Lease: tier.Lease{Key: key, Grant: a.Grant}, Data: []byte("v"), Keep: time.Minute}})
			}
			m.Tokens(t.Context(), "s", []string{name}, time.Minute)
			if _, err := m.Append(t.Context(), name, nil); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
		}
		if n := len(m.entries) + len(m.tokens) + len(m.logs); n > 300 {
			t.Errorf("%d things are held, of which about 60 are alive", n)
		}
	})
}

func TestClosedTierFailsEveryCall(t *testing.T) {
	m := New()
	for range 2 {
		if err := m.Close(); err != nil {
			t.Fatal(err)
		}
	}
	_, appendErr := m.Append(t.Context(), "s", nil)
	_, followErr := m.Follow(t.Context(), "s", tier.Position{}, 1)
	acquireErr := m.Acquire(t.Context(), "s", []tier.Claim{{Owner: 1}}, time.Second)[0].Err
	if appendErr == nil || followErr == nil || acquireErr == nil {
		t.Errorf("errors: %v, %v, %v", appendErr, followErr, acquireErr)
	}
}

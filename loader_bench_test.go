package levee_test

import (
	"context"
	"testing"
	"time"

	"github.com/levee/levee"
)

// ldInstant returns a loader in front of an origin that takes no time, with keys 0 to 1023 loaded.
func ldInstant(tb testing.TB, shared bool) *levee.Loader[int, int] {
	config := levee.LoaderConfig[int, int]{TTL: time.Hour, Fetch: func(_ context.Context, key int) (int, error) { return key, nil }}
	if shared {
		config.Tier = ldTier(tb)
	}
	l := ldNew(tb, config)
	for key := range 1024 {
		if _, err := l.Load(tb.Context(), key); err != nil {
			tb.Fatal(err)
		}
	}
	return l
}

func TestLoaderHitDoesNotAllocate(t *testing.T) {
	for _, shared := range []bool{false, true} {
		l, key := ldInstant(t, shared), 0
		ldEqual(t, "allocations", testing.AllocsPerRun(5000, func() {
			key++
			_, _ = l.Load(t.Context(), key%1024)
		}), 0)
	}
}

func BenchmarkLoaderHit(b *testing.B) {
	for _, name := range []string{"alone", "shared"} {
		b.Run(name, func(b *testing.B) {
			l, ctx := ldInstant(b, name == "shared"), b.Context()
			for key := 0; b.Loop(); key++ {
				_, _ = l.Load(ctx, key&1023)
			}
		})
	}
}

func BenchmarkLoaderMiss(b *testing.B) {
	l, ctx := ldInstant(b, false), b.Context()
	b.ReportAllocs()
	for key := 1024; b.Loop(); key++ {
		_, _ = l.Load(ctx, key)
	}
}

func BenchmarkLoaderBatchOfHits(b *testing.B) {
	l, ctx, keys := ldInstant(b, false), b.Context(), make([]int, 100)
	for i := range keys {
		keys[i] = i
	}
	for b.Loop() {
		_, _ = l.LoadMany(ctx, keys)
	}
}

package bloom_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/levee/levee/internal/bloom"
)

// sealed returns a filter of the hashes below n: consecutive, so as weak as hashes get.
func sealed(n int) *bloom.Filter {
	f := new(bloom.Filter)
	for i := range n {
		f.Add(uint64(i))
	}
	f.Seal()
	return f
}

func TestRateAndSize(t *testing.T) {
	for _, c := range []struct{ scanned, later, maxBytesPerKey int }{
		{100, 0, 3}, {1000, 0, 3}, {200_000, 0, 3},
		{20_000, 3000, 3}, {20_000, 4000, 3}, {20_000, 17_000, 3}, {20_000, 27_000, 3}, {20_000, 36_000, 3},
		{0, 300_000, 6}, {1000, 300_000, 6},
	} {
		t.Run(fmt.Sprint(c.scanned, "+", c.later), func(t *testing.T) {
			f, keys := sealed(c.scanned), c.scanned+c.later
			for i := c.scanned; i < keys; i++ {
				f.Add(uint64(i))
			}
			for i := range keys {
				if !f.MayContain(uint64(i)) {
					t.Fatalf("hash %d is hidden", i)
				}
			}
			const absent = 100_000
			through := 0
			for i := range absent {
				if f.MayContain(uint64(keys + i)) {
					through++
				}
			}
			t.Logf("%.3f%% let through, %.2f bytes a key", 100*float64(through)/absent, float64(f.Bytes())/float64(keys))
			if through > absent/400 {
				t.Errorf("%d of %d absent hashes let through, want at most 0.25%%", through, absent)
			}
			if f.Bytes() > c.maxBytesPerKey*keys {
				t.Errorf("%d bytes for %d keys", f.Bytes(), keys)
			}
		})
	}
}

func TestMaybeUntilSealed(t *testing.T) {
	var f bloom.Filter
	if !f.MayContain(1) {
		t.Error("said no before the scan ended")
	}
	f.Seal()
	if f.MayContain(1) {
		t.Error("an empty filter said maybe")
	}
}

func TestRepeatedAddsTakeNoRoom(t *testing.T) {
	f := sealed(100)
	before := f.Bytes()
	for range 10_000 {
		f.Add(1000)
	}
	if f.Bytes() != before {
		t.Errorf("grew from %d to %d bytes", before, f.Bytes())
	}
}

func TestAddsRacingWithSealAreNeverHidden(t *testing.T) {
	const writers, each = 4, 20_000
	var f bloom.Filter
	var wg sync.WaitGroup
	for w := range uint64(writers) {
		wg.Go(func() {
			for i := range uint64(each) {
				if w == 0 && i == each/2 {
					f.Seal()
				}
				f.Add(w*each + i)
				if !f.MayContain(w*each+i) || !f.MayContain(w*each+i/2) {
					t.Error("an added hash is hidden")
					return
				}
			}
		})
	}
	wg.Wait()
	for hash := range uint64(writers * each) {
		if !f.MayContain(hash) {
			t.Fatalf("hash %d was lost", hash)
		}
	}
}

func BenchmarkBuild10M(b *testing.B) {
	for b.Loop() {
		sealed(10_000_000)
	}
}

func BenchmarkAbsent(b *testing.B) {
	f := sealed(1_000_000)
	for hash := uint64(1 << 32); b.Loop(); hash++ {
		f.MayContain(hash)
	}
}

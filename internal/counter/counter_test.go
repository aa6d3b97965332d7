package counter

import (
	"sync"
	"testing"
)

func TestCountsAreExactAndApart(t *testing.T) {
	var set Set
	var adders sync.WaitGroup
	for range 100 {
		adders.Go(func() {
			for i := range 100 * Size {
				set.Add(i%Size, uint64(i%Size))
			}
		})
	}
	adders.Wait()
	for i := range Size {
		if got, want := set.Load(i), uint64(i*100*100); got != want {
			t.Errorf("counter %d is %d, want %d", i, got, want)
		}
	}
}

package levee_test

import (
	"context"
	"iter"
	"math"
	"math/rand/v2"
	"sort"
	"sync"
	"testing"
	"time"

	"github.com/levee/levee"
)

// diagKeys picks the key of a read. Negative keys do not exist.
type diagKeys func() int

func diagUniform(r *rand.Rand, n int) diagKeys { return func() int { return r.IntN(n) } }

func diagLoop(n int) diagKeys {
	i := 0
	return func() int { i++; return i % n }
}

// diagZipf takes any skew, where rand.Zipf takes only those above 1.
func diagZipf(r *rand.Rand, skew float64, n int) diagKeys {
	sums, sum := make([]float64, n), 0.0
	for i := range sums {
		sum += math.Pow(float64(i+1), -skew)
		sums[i] = sum
	}
	return func() int { return sort.SearchFloat64s(sums, r.Float64()*sum) }
}

func diagOne(key int) diagKeys { return func() int { return key } }

// diagAbsent picks among n keys that do not exist.
func diagAbsent(r *rand.Rand, n int) diagKeys { return func() int { return -1 - r.IntN(n) } }

// with gives that share of the reads to other.
func (keys diagKeys) with(r *rand.Rand, share float64, other diagKeys) diagKeys {
	return func() int {
		if r.Float64() < share {
			return other()
		}
		return keys()
	}
}

// diagKnown lists the keys from 0 to n-1, and the extra ones.
func diagKnown(n int, extra ...int) func(context.Context) iter.Seq2[int, error] {
	return func(context.Context) iter.Seq2[int, error] {
		return func(yield func(int, error) bool) {
			for key := range n {
				if !yield(key, nil) {
					return
				}
			}
			for _, key := range extra {
				if !yield(key, nil) {
					return
				}
			}
		}
	}
}

// diagService is a loader with traffic, for a synctest bubble.
type diagService struct {
	*levee.Loader[int, int]
	readers sync.WaitGroup
	instant bool
}

func newDiagService(t *testing.T, config levee.LoaderConfig[int, int], latency time.Duration) *diagService {
	t.Helper()
	if config.Fetch == nil {
		config.Fetch = func(_ context.Context, key int) (int, error) {
			time.Sleep(latency)
			if key < 0 {
				return 0, levee.ErrNotFound
			}
			return key, nil
		}
	}
	loader, err := levee.NewLoader(config)
	if err != nil {
		t.Fatal(err)
	}
	s := &diagService{Loader: loader, instant: latency == 0}
	t.Cleanup(func() {
		s.readers.Wait()
		loader.Close()
	})
	return s
}

// read starts n reads at once.
func (s *diagService) read(n int, keys diagKeys) {
	for range n {
		if key := keys(); s.instant {
			_, _ = s.Load(context.Background(), key)
		} else {
			s.readers.Go(func() { _, _ = s.Load(context.Background(), key) })
		}
	}
}

// serve spreads n reads over span, in so many steps.
func (s *diagService) serve(n int, keys diagKeys, span time.Duration, steps int) {
	for i := range steps {
		s.read(n*(i+1)/steps-n*i/steps, keys)
		time.Sleep(span / time.Duration(steps))
	}
}

// found returns whether each finding is contained.
func (s *diagService) found() map[levee.Kind]bool {
	found := map[levee.Kind]bool{}
	for _, f := range s.Diagnose().Findings {
		found[f.Kind] = f.Contained
	}
	return found
}

package tiertest_test

import (
	"testing"

	"github.com/levee/levee/memtier"
	"github.com/levee/levee/tier"
	"github.com/levee/levee/tier/tiertest"
)

func ExampleRun() {
	// In your tier's package, this is func TestTier(t *testing.T).
	_ = func(t *testing.T) {
		tiertest.Run(t, tiertest.Harness{
			New: func(t *testing.T) tier.Tier {
				yours := memtier.New()
				t.Cleanup(func() { _ = yours.Close() })
				return yours
			},
		})
	}
}

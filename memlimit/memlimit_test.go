package memlimit

import (
	"math"
	"runtime/debug"
	"strings"
	"testing"

	auto "github.com/KimMachineGun/automemlimit/memlimit"
)

func TestShareFollowsTheRuntimeLimitAndLeavesItAlone(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(64 << 20))
	if got, err := Share(1.0 / 8); err != nil || got != 8<<20 {
		t.Errorf("an eighth of 64 MiB = %d, %v", got, err)
	}
	if got := debug.SetMemoryLimit(math.MaxInt64); got != 64<<20 {
		t.Errorf("the runtime's limit became %d", got)
	}
	if got, err := Share(1); err != nil || got <= 64<<20 || got > 1<<50 {
		t.Errorf("with no runtime limit, all of the memory = %d, %v", got, err)
	}
}

func TestTheTightestLimitBinds(t *testing.T) {
	none := func() (uint64, error) { return 0, auto.ErrNoLimit }
	if got, err := shareOf(0.5, auto.Limit(4000), none, auto.Limit(1000), auto.Limit(9000)); err != nil || got != 500 {
		t.Errorf("got %d, %v; want 500", got, err)
	}
	if got, err := shareOf(1, auto.Limit(math.MaxUint64)); err != nil || got < 1<<30 {
		t.Errorf("the largest limit gave %d, %v", got, err)
	}
	if _, err := shareOf(0.5, none, none); err == nil || !strings.Contains(err.Error(), "GOMEMLIMIT") {
		t.Errorf("with no limit known: %v", err)
	}
}

func TestSenselessSharesAreRefused(t *testing.T) {
	for _, share := range []float64{0, -1, 1.01, math.NaN(), math.Inf(1)} {
		if _, err := Share(share); err == nil {
			t.Errorf("Share(%v) gave no error", share)
		}
	}
}

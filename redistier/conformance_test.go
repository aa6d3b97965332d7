package redistier_test

import (
	"testing"

	"github.com/levee/levee/internal/redistest"
	"github.com/levee/levee/tier"
	"github.com/levee/levee/tier/tiertest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, topology := range topologies {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			d := redistest.Start(t, topology)
			tiertest.Run(t, tiertest.Harness{
				New: func(t *testing.T) tier.Tier {
					flush(t, d)
					return open(t, d.Client(), patient)
				},
				Flush:    func(t *testing.T) { flush(t, d) },
				Corrupt:  func(t *testing.T) { corrupt(t, d) },
				Snapshot: func(t *testing.T) func() { return snapshot(t, d) },
			})
		})
	}
}

func flush(t *testing.T, d *redistest.Deployment) {
	for _, s := range d.Primaries() {
		must(t, s.Admin.FlushAll(t.Context()).Err())
	}
}

// corrupt overwrites every key with a string that never expires.
func corrupt(t *testing.T, d *redistest.Deployment) {
	for _, s := range d.Primaries() {
		for _, k := range s.Admin.Keys(t.Context(), "*").Val() {
			must(t, s.Admin.Set(t.Context(), k, "\xffgarbage", 0).Err())
		}
	}
}

// snapshot returns a function that takes the deployment back to the present: by
// a failover to a replica that has stalled, or else by a restart.
func snapshot(t *testing.T, d *redistest.Deployment) (restore func()) {
	if len(d.Primaries()) < len(d.Servers) {
		must(t, d.StallReplica())
		return func() { must(t, d.Failover()) }
	}
	for _, s := range d.Servers {
		must(t, s.Snapshot())
	}
	return func() {
		for _, s := range d.Servers {
			must(t, s.Restart())
		}
		if len(d.Servers) > 1 {
			must(t, d.AwaitCluster())
		}
	}
}

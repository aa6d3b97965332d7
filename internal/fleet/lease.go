package fleet

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/levee/levee/tier"
)

const (
	// leaseTTL, plus the slowest poll, is how long a dead holder is waited for.
	leaseTTL   = 2 * time.Second
	renewEvery = leaseTTL / 4

	// linger keeps a fill that is born expired for those who waited for it. It
	// spans several of their polls.
	linger = time.Second
)

// Settle fills or releases the lease of every item in state Fetch, and puts it in
// state Done or Refused. If the tier fails, the items in state Wait will not wait.
func (f *Fleet) Settle(items []*Item) {
	var fills []tier.Fill
	var leased []*Item
	for _, it := range items {
		if it.State != Fetch {
			continue
		}
		if it.State = Done; it.Leased() {
			lease := tier.Lease{Key: f.key(it), Grant: it.lease}
			f.leases.drop(lease)
			fills, leased = append(fills, f.pack(lease, it.Value, it.AsOf)), append(leased, it)
		}
	}
	c := call{f: f, ctx: context.Background()}
	for i, o := range c.settle(fills) {
		if it := leased[i]; o.Err == nil && !o.OK && it.Expires != 0 {
			it.State = Refused
			f.counters.refused.Add(1)
		}
	}
	if c.err != nil {
		for _, it := range pick(items, waiting) {
			it.skip = true
		}
	}
}

func (c *call) settle(fills []tier.Fill) []tier.Outcome {
	if len(fills) == 0 {
		return nil
	}
	outcomes := c.f.cfg.Tier.Settle(context.Background(), c.f.cfg.Name, fills)
	c.report(len(outcomes), func(i int) error { return outcomes[i].Err })
	return outcomes
}

// pack prepares v for a lease whose grant was learnt of at the given time.
func (f *Fleet) pack(lease tier.Lease, v Value, granted int64) tier.Fill {
	if v.Expires == 0 {
		return tier.Fill{Lease: lease}
	}
	stored := v.since(granted)
	keep := stored.life - time.Duration(f.cfg.Now()-granted)
	if !v.Absent {
		keep += f.cfg.Stale
	}
	return tier.Fill{Lease: lease, Data: stored.encode(), Keep: min(max(keep, linger), tier.MaxKeep)}
}

// leases are those that this instance holds and renews.
type leases struct {
	taken signal

	mu    sync.Mutex
	until map[tier.Lease]int64 // when renewing stops
}

func (l *leases) init() {
	l.taken, l.until = newSignal(), make(map[tier.Lease]int64)
}

func (f *Fleet) hold(lease tier.Lease, now int64) {
	until := int64(math.MaxInt64)
	if f.cfg.Timeout > 0 {
		until = now + int64(f.cfg.Timeout)
	}
	f.leases.mu.Lock()
	f.leases.until[lease] = until
	f.leases.mu.Unlock()
	f.leases.taken.raise()
}

func (l *leases) drop(lease tier.Lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.until, lease)
}

// live returns the leases that are still to be renewed, and forgets the others.
func (l *leases) live(now int64) []tier.Lease {
	l.mu.Lock()
	defer l.mu.Unlock()
	var live []tier.Lease
	for lease, until := range l.until {
		if now < until {
			live = append(live, lease)
		} else {
			delete(l.until, lease)
		}
	}
	return live
}

// renewLeases ignores the breaker: a blip should not cost a slow fetch its lease.
func (f *Fleet) renewLeases() {
	for {
		select {
		case <-f.leases.taken:
		case <-f.ctx.Done():
			return
		}
		for f.sleep(renewEvery) {
			live := f.leases.live(f.cfg.Now())
			if len(live) == 0 {
				break
			}
			outcomes := f.cfg.Tier.Renew(f.ctx, f.cfg.Name, live, leaseTTL)
			_ = f.report(f.ctx, len(outcomes), func(i int) error { return outcomes[i].Err })
			for i, o := range outcomes {
				if o.Err == nil && !o.OK {
					f.leases.drop(live[i])
				}
			}
		}
	}
}

func (f *Fleet) releaseAll() {
	var releases []tier.Fill
	for _, lease := range f.leases.live(never) {
		releases = append(releases, tier.Fill{Lease: lease})
	}
	c := call{f: f, ctx: context.Background()}
	c.settle(releases)
}

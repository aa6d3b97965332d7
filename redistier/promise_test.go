package redistier_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee"
	"github.com/levee/levee/internal/redistest"
	"github.com/levee/levee/redistier"
)

const (
	maxLag  = 300 * time.Millisecond
	hotKeys = 8 // written all the time, and split
	// The other keys are written seldom, so that no later write hides a lost one.
	allKeys = 800
)

// A trial is a fleet under reads and writes, with the promise checked on every read.
type trial struct {
	*testing.T
	*redistest.Deployment
	origin origin
	fleet  []*loader
	links  []*redistest.Proxy // of each instance to a standalone server

	reads, writes atomic.Int64

	mu     sync.Mutex
	floors [allKeys][]floor
}

// A floor is a version that was committed and then invalidated.
type floor struct {
	version  int64
	instance int
	returned time.Time
	pending  bool // it holds only on its own instance for now
}

// breach returns a floor that forbids r to a load that began at the given time.
func (x *trial) breach(instance int, r row, began time.Time) (floor, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, f := range slices.Backward(x.floors[r.Key]) {
		if f.version > r.Version && (f.instance == instance && began.After(f.returned) || !f.pending && began.Sub(f.returned) > maxLag) {
			return f, true
		}
	}
	return floor{}, false
}

func (x *trial) read(instance int, random *rand.Rand) {
	keys := []int{random.IntN(hotKeys)}
	if random.IntN(2) == 0 {
		keys = keysFrom(random.IntN(allKeys-16), 16)
	}
	began := time.Now()
	rows, err := x.fleet[instance].LoadMany(context.Background(), keys)
	if err != nil || len(rows) != len(keys) {
		x.Errorf("instance %d loaded %d of %d keys: %v", instance, len(rows), len(keys), err)
	}
	for key, r := range rows {
		if f, breached := x.breach(instance, r, began); breached || r.Key != key {
			x.Errorf("instance %d loaded version %d of key %d, %v after %+v", instance, r.Version, key, began.Sub(f.returned), f)
		}
	}
	x.reads.Add(1)
}

func (x *trial) write(instance int, random *rand.Rand) {
	ctx, l, key := context.Background(), x.fleet[instance], random.IntN(allKeys)
	if random.IntN(2) == 0 {
		key %= hotKeys
	}
	var version int64
	commit := func(context.Context) (row, error) {
		version = x.origin.version(key).Add(1)
		return row{key, version, filler}, nil
	}
	var err error
	switch random.IntN(3) {
	case 0:
		_, _ = commit(ctx)
		err = l.Invalidate(ctx, key)
	case 1:
		_, _ = commit(ctx)
		err = l.InvalidateTags(ctx, tagOf(key))
	default:
		_, err = l.Write(ctx, key, commit)
	}
	if err != nil && !errors.Is(err, levee.ErrPending) {
		x.Errorf("invalidating: %v", err)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.floors[key] = append(x.floors[key], floor{version, instance, time.Now(), err != nil})
	x.writes.Add(1)
}

// traffic lets the fleet work for longer than MaxLag, and for longer still on a busy machine.
func (x *trial) traffic() {
	reads, writes := x.reads.Load(), x.writes.Load()
	time.Sleep(3 * maxLag)
	eventually(x, "there has been traffic", func() bool { return x.reads.Load() > reads+300 && x.writes.Load() > writes+30 })
}

func (x *trial) total(counter func(levee.TierStats) uint64) (sum uint64) {
	for _, l := range x.fleet {
		sum += counter(l.Stats().Tier)
	}
	return sum
}

func (x *trial) configure(name, value string) {
	for _, s := range x.Primaries() {
		must(x, s.Admin.ConfigSet(x.Context(), name, value).Err())
	}
}

func startTrial(t *testing.T, topology redistest.Topology) *trial {
	x := &trial{T: t, Deployment: redistest.Start(t, topology)}
	x.origin.delay = time.Millisecond
	for i := range instances {
		config := x.origin.config()
		config.MaxLag, config.Tags = maxLag, tagsOf
		config.Copies = func(key int) int {
			if key < hotKeys {
				return i + 1 // the instances disagree
			}
			return 1
		}
		if i == instances-1 {
			config.Capacity = levee.Off // this one sees all that Redis gets wrong
		}
		var client redis.UniversalClient
		if topology == redistest.Standalone {
			var link *redistest.Proxy
			link, client = behindProxy(t, x.Servers[0])
			x.links = append(x.links, link)
		} else {
			client = x.Client()
		}
		x.fleet = append(x.fleet, instance(t, client, redistier.Config{}, config))
	}
	return x
}

// run injects the fault under traffic, and then checks that the fleet has recovered.
func (x *trial) run(fault func(*trial)) {
	ctx, cancel := context.WithCancel(x.Context())
	var workers sync.WaitGroup
	stop := func() { cancel(); workers.Wait() }
	defer stop()
	for i := range 3 * instances {
		workers.Go(func() {
			random := newRandom(i)
			for ctx.Err() == nil && !x.Failed() {
				if i < instances {
					x.write(i, random)
					time.Sleep(20 * time.Millisecond)
				} else {
					x.read(i%instances, random)
					time.Sleep(5 * time.Millisecond)
				}
			}
		})
	}
	x.traffic()
	fault(x)
	x.traffic()
	stop()

	eventually(x, "every invalidation has landed", func() bool {
		return x.total(func(s levee.TierStats) uint64 { return uint64(s.Pending) }) == 0
	})
	time.Sleep(maxLag)
	for _, l := range x.fleet {
		inParallel(16, func(i int) {
			for _, key := range keysFrom(i*allKeys/16, allKeys/16) {
				wantVersion(x, l, key, x.origin.version(key).Load())
			}
		})
	}
	cold := allKeys
	eventually(x, "the fleet shares fetches again", func() bool {
		before := x.origin.fetches.Load()
		for range 10 { // enough keys to reach every node
			cold++
			inParallel(instances, func(i int) { load(x, x.fleet[i], cold) })
		}
		return x.origin.fetches.Load() == before+10
	})
}

func TestPromiseUnderFaults(t *testing.T) {
	t.Parallel()
	// Each fault must show in a counter, or the trial has tested nothing.
	deferred := func(s levee.TierStats) uint64 { return s.Deferred }
	failures := func(s levee.TierStats) uint64 { return s.Errors }
	gaps := func(s levee.TierStats) uint64 { return s.Gaps }
	garbage := func(s levee.TierStats) uint64 { return s.Garbage }
	rollbacks := func(s levee.TierStats) uint64 { return s.Rollbacks }

	for _, c := range []struct {
		name     string
		topology redistest.Topology
		fault    func(*trial)
		counter  func(levee.TierStats) uint64
	}{
		{"killed", redistest.Standalone, killed, deferred},
		{"killed", redistest.Cluster, killed, deferred},
		{"frozen", redistest.Standalone, frozen, deferred},
		{"frozen", redistest.Cluster, frozen, deferred},
		{"flushed", redistest.Standalone, flushed, gaps},
		{"full", redistest.Standalone, full, failures},
		{"evicting", redistest.Standalone, evicting, gaps},
		{"corrupted", redistest.Standalone, corrupted, garbage},
		{"old snapshot", redistest.Standalone, rolledBack, rollbacks},
		{"old snapshot", redistest.Cluster, oneNodeRolledBack, rollbacks},
		{"failed over", redistest.Sentinel, rolledBack, rollbacks},
		{"failed over", redistest.Cluster, failedOver, rollbacks},
		{"resharded", redistest.Cluster, resharded, gaps},
		{"links broken", redistest.Standalone, linksBroken, deferred},
	} {
		t.Run(c.name+"/"+string(c.topology), func(t *testing.T) {
			t.Parallel()
			x := startTrial(t, c.topology)
			x.run(c.fault)
			if x.total(c.counter) == 0 {
				t.Error("the fleet did not count the fault")
			}
			t.Logf("%d reads, %d writes, %d fetches", x.reads.Load(), x.writes.Load(), x.origin.fetches.Load())
		})
	}
}

func killed(x *trial) {
	x.Servers[0].Kill()
	x.traffic()
	must(x, x.Servers[0].Restart())
}

func frozen(x *trial) {
	must(x, x.Servers[0].Freeze())
	x.traffic()
	must(x, x.Servers[0].Thaw())
}

func flushed(x *trial)   { flush(x.T, x.Deployment) }
func corrupted(x *trial) { corrupt(x.T, x.Deployment) }

func full(x *trial) {
	x.configure("maxmemory", "1")
	x.traffic()
	x.configure("maxmemory", "0")
}

// evicting squeezes memory by steps until the log is evicted too.
func evicting(x *trial) {
	x.configure("maxmemory-policy", "allkeys-random")
	for _, limit := range []string{"3mb", "2mb", "1500kb", "1200kb", "1"} {
		x.configure("maxmemory", limit)
		time.Sleep(maxLag)
	}
	x.traffic()
	x.configure("maxmemory", "0")
}

func rolledBack(x *trial) {
	restore := snapshot(x.T, x.Deployment)
	x.traffic()
	restore()
	x.traffic()
}

func failedOver(x *trial) { must(x, x.Failover()) }

// oneNodeRolledBack spares the log's node, so no gap gives the rollback away.
func oneNodeRolledBack(x *trial) {
	node := x.Servers[slices.IndexFunc(x.Servers, func(s *redistest.Server) bool { return s.Admin.Exists(x.Context(), logKey).Err() != nil })]
	must(x, node.Snapshot())
	x.traffic()
	must(x, node.Restart())
	must(x, x.AwaitCluster())
	x.traffic()
}

// resharded moves the log, the hot keys and some of everything else, all the way round.
func resharded(x *trial) {
	keys := []string{logKey, "levee:v1:users:e:0", "levee:v1:users:e:1"}
	for range 20 {
		keys = append(keys, x.Servers[0].Admin.RandomKey(x.Context()).Val())
	}
	for range len(x.Servers) {
		must(x, x.Reshard(keys...))
		x.traffic()
	}
}

func linksBroken(x *trial) {
	for i, link := range []redistest.Link{redistest.Cut, redistest.Silent, redistest.LoseReplies} {
		x.links[i].Set(link)
	}
	x.traffic()
	for _, link := range x.links {
		link.Set(redistest.Up)
	}
}

package redistier

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// laneWorkers bounds the connections and goroutines that a tier uses for one
	// node, however many loaders it serves and however dead the node is.
	laneWorkers = 3

	// A pipeline is kept short enough to be answered well within a timeout.
	pipelineOps   = 256
	pipelineBytes = 1 << 20

	// grace is how long a worker goes on after its callers have left, so that a
	// connection that is slow to set up is there for the next ones.
	grace = time.Second
)

// A parcel is the part of one call that goes to one lane.
type parcel struct {
	lane      *lane
	ops       []*op
	done      chan struct{}
	abandoned atomic.Bool
}

// A lane merges the parcels of all goroutines into pipelines for one client. It
// runs no goroutine while it is idle.
type lane struct {
	tier   *Tier
	client redis.UniversalClient

	mu       sync.Mutex
	waiting  []*parcel
	workers  int
	lastUsed time.Time
}

func newLane(t *Tier, client redis.UniversalClient) *lane {
	return &lane{tier: t, client: client, lastUsed: time.Now()}
}

func (l *lane) submit(p *parcel) {
	l.mu.Lock()
	l.waiting = append(l.waiting, p)
	hire := l.workers < laneWorkers
	if hire {
		l.workers++
	} else if len(l.waiting)%pipelineOps == 0 {
		// The workers may be stuck, and nobody waits for these any more.
		l.waiting = slices.DeleteFunc(l.waiting, func(p *parcel) bool { return p.abandoned.Load() })
	}
	l.mu.Unlock()
	if hire {
		l.tier.running.start(l.work)
	}
}

func (l *lane) work() {
	client := l.client
	node, direct := client.(*redis.Client)
	if direct {
		// The same pool and hooks, with sockets that time out even if the user's never do.
		client = node.WithTimeout(l.tier.timeout + grace)
	}
	for parcels := l.take(); len(parcels) > 0; parcels = l.take() {
		l.send(client.Pipeline(), direct, parcels)
	}
}

// take returns the next pipeline's parcels. A worker that gets none must end.
func (l *lane) take() []*parcel {
	l.mu.Lock()
	defer l.mu.Unlock()
	parcels := make([]*parcel, 0, min(len(l.waiting), pipelineOps))
	ops, bytes := 0, 0
	for len(l.waiting) > 0 && ops < pipelineOps && bytes < pipelineBytes {
		p := l.waiting[0]
		l.waiting[0], l.waiting = nil, l.waiting[1:]
		if p.abandoned.Load() {
			continue
		}
		parcels = append(parcels, p)
		ops += len(p.ops)
		for _, o := range p.ops {
			bytes += o.size
		}
	}
	if len(parcels) == 0 {
		l.workers--
		l.lastUsed = time.Now()
	}
	return parcels
}

func (l *lane) idleFor(d time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.workers == 0 && time.Since(l.lastUsed) > d
}

// send makes one round trip. direct says that it travels on one connection to
// one node, which plain reads depend on.
func (l *lane) send(pipe redis.Pipeliner, direct bool, parcels []*parcel) {
	ctx, cancel := context.WithTimeout(l.tier.ctx, l.tier.timeout+grace)
	defer cancel()

	reads := false
	for _, p := range parcels {
		for _, o := range p.ops {
			if o.step == plainRead && !direct {
				o.readByScript()
			}
			if o.step != finished {
				reads = reads || o.step == plainRead
				o.queue(ctx, pipe)
			}
		}
	}
	var info *redis.StringCmd
	var clock *redis.TimeCmd
	if reads {
		info, clock = pipe.Info(ctx, "replication"), pipe.Time(ctx)
	}

	if cmds, err := pipe.Exec(ctx); err != nil && !fromServer(err) {
		l.tier.router.suspect()
		// Replies from an earlier attempt, on another connection, prove nothing.
		for _, cmd := range cmds {
			if direct || cmd.Err() == nil {
				cmd.SetErr(err)
			}
		}
	}
	var w witness
	if reads {
		w = newWitness(info, clock)
	}
	for _, p := range parcels {
		l.deliver(p, w)
	}
}

// deliver hands a parcel back to its caller, or sends on the ops that need another step.
func (l *lane) deliver(p *parcel, w witness) {
	var next *lane
	for _, o := range p.ops {
		if o.step == finished {
			continue
		}
		if general := l.tier.router.general; l != general && redirected(o.cmd.Err()) {
			next = general
			continue
		}
		if o.conclude(w); o.step != finished && next == nil {
			next = l
		}
	}
	if next == nil {
		close(p.done)
	} else {
		next.submit(p)
	}
}

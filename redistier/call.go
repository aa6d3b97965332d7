package redistier

import (
	"context"
	"errors"
	"slices"
	"time"
)

var (
	errTimeout = errors.New("redistier: Redis did not answer within Timeout")
	errClosed  = errors.New("redistier: the tier is closed")
)

// run sends the ops and passes on exactly one reply for each.
//
// A large call goes one pipeline's worth at a time. Other calls then get their
// turn in between, and the timeout measures silence, not size.
func (t *Tier) run(ctx context.Context, ops []op, receive func(index int, r reply)) {
	if len(ops) == 0 {
		return
	}
	c := call{tier: t, ctx: ctx, timer: time.NewTimer(t.timeout)}
	defer c.timer.Stop()
	if load := t.router.loading(); load != nil && c.await(load.done) == nil && load.err != nil {
		c.over = describe(load.err)
	}
	for i := range ops {
		ops[i].index = i
	}
	for len(ops) > 0 {
		n, bytes := 0, 0
		for ; n < min(len(ops), pipelineOps) && bytes < pipelineBytes; n++ {
			bytes += ops[n].size
		}
		c.round(ops[:n], receive)
		if ops = ops[n:]; len(ops) > 0 {
			c.timer.Reset(t.timeout)
			c.expired = false
		}
	}
}

// A call is the waiting side of one method call.
type call struct {
	tier    *Tier
	ctx     context.Context
	timer   *time.Timer
	expired bool
	over    error   // why nothing more is sent
	silent  []*lane // that have cost this call a timeout, and are not tried again
}

func (c *call) round(ops []op, receive func(int, reply)) {
	switch {
	case c.over != nil:
	case c.ctx.Err() != nil:
		c.over = c.ctx.Err()
	case c.tier.ctx.Err() != nil:
		c.over = errClosed
	case c.expired: // while it waited for the cluster's slots
		c.over = errTimeout
	}
	parcels := make([]*parcel, 0, 4)
	for i := range ops {
		o := &ops[i]
		if c.over != nil {
			receive(o.index, reply{err: c.over})
			continue
		}
		l := c.tier.router.laneFor(o.key)
		if slices.Contains(c.silent, l) {
			receive(o.index, reply{err: errTimeout})
			continue
		}
		at := slices.IndexFunc(parcels, func(p *parcel) bool { return p.lane == l })
		if at < 0 {
			at, parcels = len(parcels), append(parcels, &parcel{lane: l, done: make(chan struct{})})
		}
		parcels[at].ops = append(parcels[at].ops, o)
	}
	for _, p := range parcels {
		p.backlogged = p.lane.submit(p)
	}
	for _, p := range parcels {
		err := c.awaitParcel(p)
		if err != nil {
			p.abandoned.Store(true)
			c.silent = append(c.silent, p.lane)
		}
		for _, o := range p.ops {
			if err != nil {
				receive(o.index, reply{err: err})
			} else {
				receive(o.index, o.reply)
			}
		}
	}
}

func (c *call) awaitParcel(p *parcel) error {
	for {
		err := c.await(p.done)
		if err == nil || c.over != nil || !p.backlogged {
			return err
		}
		left := c.tier.timeout - p.lane.silence()
		if left <= 0 {
			return err
		}
		c.timer.Reset(left)
		c.expired = false
	}
}

// await returns nil if done is closed in time.
func (c *call) await(done <-chan struct{}) error {
	if !c.expired && c.over == nil {
		// Close needs no case: it makes the workers fail what they hold.
		select {
		case <-done:
			return nil
		case <-c.timer.C:
			c.expired = true
		case <-c.ctx.Done():
			c.over = c.ctx.Err()
		}
	}
	select {
	case <-done:
		return nil
	default:
	}
	if c.over != nil {
		return c.over
	}
	return errTimeout
}

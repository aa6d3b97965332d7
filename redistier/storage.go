package redistier

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/levee/levee/tier"
)

// each runs one operation an item, and makes a result of each reply.
func each[Item, Result any](ctx context.Context, t *Tier, items []Item, ask func(Item) op, answer func(*reply) Result) []Result {
	ops := make([]op, len(items))
	for i, item := range items {
		ops[i] = ask(item)
	}
	results := make([]Result, len(items))
	t.run(ctx, ops, func(i int, r *reply) { results[i] = answer(r) })
	return results
}

func (t *Tier) one(ctx context.Context, o op) *reply {
	var r *reply
	t.run(ctx, []op{o}, func(_ int, got *reply) { r = got })
	return r
}

func (r *reply) outcome() tier.Outcome { return tier.Outcome{OK: r.code == 1, Err: r.err} }
func (r *reply) failure() error        { return r.err }

func (r *reply) entry() tier.Entry {
	e := unpack(r.data, r.now)
	e.Damage, e.Err = max(e.Damage, r.damage), r.err
	return e
}

func (r *reply) answer() tier.Answer {
	a := tier.Answer{Entry: r.entry()}
	switch r.code {
	case int64(tier.Filled), int64(tier.Busy), int64(tier.Granted):
		a.Verdict = tier.Verdict(r.code)
	}
	if a.Verdict != tier.Filled {
		a.Age, a.Data = 0, nil
	}
	if a.Err == nil && (a.Verdict == 0 || a.Grant == tier.Grant{}) {
		return tier.Answer{Entry: tier.Entry{Err: errMalformed}}
	}
	return a
}

func (r *reply) token() tier.Token {
	token := tier.Token{Damage: r.damage, Err: r.err}
	if len(r.data) >= tokenSize {
		token.Value = string(r.data[grantAt:tokenSize])
	}
	return token
}

// Read implements [tier.Tier].
func (t *Tier) Read(ctx context.Context, space string, keys []tier.Key) []tier.Entry {
	s := t.keyspace(space)
	return each(ctx, t, keys, func(k tier.Key) op { return fillReadOp(s, k) }, (*reply).entry)
}

// Acquire implements [tier.Tier].
func (t *Tier) Acquire(ctx context.Context, space string, claims []tier.Claim, ttl time.Duration) []tier.Answer {
	s := t.keyspace(space)
	return each(ctx, t, claims, func(c tier.Claim) op {
		return scriptOp(acquireScript, s.entry(c.Key),
			c.Key.Variant, packNumbers(c.Owner, c.Stamp), packGrant(c.Seen), packGrant(c.Break), millis(ttl))
	}, (*reply).answer)
}

// Renew implements [tier.Tier].
func (t *Tier) Renew(ctx context.Context, space string, leases []tier.Lease, ttl time.Duration) []tier.Outcome {
	s := t.keyspace(space)
	return each(ctx, t, leases, func(l tier.Lease) op {
		return scriptOp(renewScript, s.entry(l.Key), l.Key.Variant, packGrant(l.Grant), millis(ttl))
	}, (*reply).outcome)
}

// Settle implements [tier.Tier].
func (t *Tier) Settle(ctx context.Context, space string, fills []tier.Fill) []tier.Outcome {
	s := t.keyspace(space)
	return each(ctx, t, fills, func(f tier.Fill) op {
		return fillOp(settleScript, s, f, s.channel(), settledHint+f.Key.Name)
	}, (*reply).outcome)
}

// Replace implements [tier.Tier].
func (t *Tier) Replace(ctx context.Context, space string, fill tier.Fill, variant string) tier.Outcome {
	return t.one(ctx, fillOp(replaceScript, t.keyspace(space), fill, variant)).outcome()
}

// fillOp copies the data, as a worker may still send it after the call has returned.
func fillOp(script *script, s *keyspace, f tier.Fill, more ...any) op {
	args := append([]any{f.Key.Variant, packGrant(f.Grant), string(f.Data), millis(f.Keep)}, more...)
	o := scriptOp(script, s.entry(f.Key), args...)
	o.size = len(f.Data)
	return o
}

// Delete implements [tier.Tier].
func (t *Tier) Delete(ctx context.Context, space string, names []string) []error {
	s := t.keyspace(space)
	return each(ctx, t, names, func(name string) op { return deleteOp(s.entry(tier.Key{Name: name})) }, (*reply).failure)
}

// Tokens implements [tier.Tier].
func (t *Tier) Tokens(ctx context.Context, space string, names []string, keep time.Duration) []tier.Token {
	s := t.keyspace(space)
	return each(ctx, t, names, func(name string) op {
		if keep == 0 {
			return tokenReadOp(s.token(name))
		}
		return scriptOp(tokenScript, s.token(name), packNumbers(rand.Uint64()), millis(keep))
	}, (*reply).token)
}

// Revoke implements [tier.Tier].
func (t *Tier) Revoke(ctx context.Context, space string, names []string) []error {
	s := t.keyspace(space)
	return each(ctx, t, names, func(name string) op { return deleteOp(s.token(name)) }, (*reply).failure)
}

// Append implements [tier.Tier].
func (t *Tier) Append(ctx context.Context, space string, record []byte) (tier.Position, error) {
	s := t.keyspace(space)
	head, _, err := t.onLog(ctx, appendScript, s, string(record), tier.LogLength, s.channel(), appendedHint)
	return head, err
}

// Follow implements [tier.Tier].
func (t *Tier) Follow(ctx context.Context, space string, after tier.Position, limit int) (tier.Page, error) {
	// Following is all that an idle loader does, so it seldom writes.
	s, began := t.keyspace(space), t.now()
	extend := int64(began) >= s.extendAt.Load()

	head, r, err := t.onLog(ctx, followScript, s, after.Epoch, after.Seq, limit, extend)
	if err != nil {
		return tier.Page{}, err
	}
	if extend {
		s.extendAt.Store(int64(began + time.Minute))
	}
	return tier.Page{Head: head, Gap: r.code != 0, Records: r.records}, nil
}

func (t *Tier) onLog(ctx context.Context, script *script, s *keyspace, args ...any) (tier.Position, *reply, error) {
	digits := fmt.Sprintf("%03d", rand.N(1000))
	r := t.one(ctx, scriptOp(script, s.log(), append([]any{digits, millis(tier.LogKeep)}, args...)...))
	if r.err != nil {
		return tier.Position{}, r, r.err
	}
	if r.history == unknownHistory {
		t.warnHistory.Do(func() {
			t.logger.WarnContext(ctx, "levee: Redis does not answer INFO replication in scripts, so a failover or a restart "+
				"from a snapshot goes unseen and can bring back invalidated values until their TTL; allow INFO")
		})
	}
	head, err := parsePosition(r.data)
	return head, r, err
}

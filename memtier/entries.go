package memtier

import (
	"context"
	"time"

	"github.com/levee/levee/tier"
)

type entryID struct {
	space, name  string
	copy, copies int
}

func idOf(space string, k tier.Key) entryID { return entryID{space, k.Name, k.Copy, k.Copies} }

// entry holds one key's variants, by name.
type entry map[string]*variant

type variant struct {
	fill, lease grant
	data        []byte
	awaited     bool
}

// grant is a lease, or the fill made under it. The zero grant is none.
type grant struct {
	tier.Grant
	at, expires time.Time
}

func (g grant) exists() bool { return g.Grant != tier.Grant{} }

func (g grant) is(other tier.Grant) bool { return g.exists() && g.Grant == other }

func (v *variant) expire(now time.Time) {
	if !now.Before(v.fill.expires) {
		v.fill, v.data = grant{}, nil
	}
	if !now.Before(v.lease.expires) {
		v.lease, v.awaited = grant{}, false
	}
}

func (v *variant) empty() bool { return !v.fill.exists() && !v.lease.exists() }

func (v *variant) read(now time.Time) tier.Entry {
	if !v.fill.exists() {
		return tier.Entry{}
	}
	return tier.Entry{Grant: v.fill.Grant, Age: now.Sub(v.fill.at), Data: v.data}
}

func (v *variant) store(lease grant, f tier.Fill, now time.Time) {
	v.fill, v.data = grant{lease.Grant, lease.at, now.Add(f.Keep)}, f.Data
}

// find returns the variant, or an empty one that is not stored.
func (t *Tier) find(space string, k tier.Key, now time.Time) *variant {
	v := t.entries[idOf(space, k)][k.Variant]
	if v == nil {
		return new(variant)
	}
	v.expire(now)
	return v
}

func (t *Tier) put(space string, k tier.Key, v *variant, now time.Time) {
	t.sweep(now)
	id := idOf(space, k)
	if t.entries[id] == nil {
		t.entries[id] = make(entry, 1)
	}
	t.entries[id][k.Variant] = v
}

func failedOutcome(err error) tier.Outcome { return tier.Outcome{Err: err} }

func failed(err error) error { return err }

// Read implements [tier.Tier].
func (t *Tier) Read(ctx context.Context, space string, keys []tier.Key) []tier.Entry {
	fail := func(err error) tier.Entry { return tier.Entry{Err: err} }
	return each(ctx, t, keys, fail, func(k tier.Key, now time.Time) tier.Entry {
		return t.find(space, k, now).read(now)
	})
}

// Acquire implements [tier.Tier].
func (t *Tier) Acquire(ctx context.Context, space string, claims []tier.Claim, ttl time.Duration) []tier.Answer {
	fail := func(err error) tier.Answer { return tier.Answer{Entry: tier.Entry{Err: err}} }
	return each(ctx, t, claims, fail, func(c tier.Claim, now time.Time) tier.Answer {
		v, verdict := t.find(space, c.Key, now), tier.Granted
		switch {
		case v.fill.exists() && !v.fill.is(c.Seen):
			return tier.Answer{Verdict: tier.Filled, Entry: v.read(now)}
		case v.lease.Owner == c.Owner:
		case v.lease.exists() && !v.lease.is(c.Break):
			v.awaited, verdict = true, tier.Busy
		default:
			v.lease = grant{tier.Grant{Owner: c.Owner, Stamp: c.Stamp, Serial: t.next()}, now, now.Add(ttl)}
			t.put(space, c.Key, v, now)
		}
		return tier.Answer{Verdict: verdict, Entry: tier.Entry{Grant: v.lease.Grant}}
	})
}

// Renew implements [tier.Tier].
func (t *Tier) Renew(ctx context.Context, space string, leases []tier.Lease, ttl time.Duration) []tier.Outcome {
	return each(ctx, t, leases, failedOutcome, func(l tier.Lease, now time.Time) tier.Outcome {
		v := t.find(space, l.Key, now)
		if !v.lease.is(l.Grant) {
			return tier.Outcome{}
		}
		v.lease.expires = now.Add(ttl)
		return tier.Outcome{OK: true}
	})
}

// Settle implements [tier.Tier].
func (t *Tier) Settle(ctx context.Context, space string, fills []tier.Fill) []tier.Outcome {
	return each(ctx, t, fills, failedOutcome, func(f tier.Fill, now time.Time) tier.Outcome {
		v := t.find(space, f.Key, now)
		if !v.lease.is(f.Grant) {
			return tier.Outcome{OK: v.fill.is(f.Grant)}
		}
		if len(f.Data) > 0 {
			v.store(v.lease, f, now)
		}
		if v.awaited {
			t.hint(space, tier.Hint{Kind: tier.Settled, Name: f.Key.Name})
		}
		v.lease, v.awaited = grant{}, false
		return tier.Outcome{OK: true}
	})
}

// Delete implements [tier.Tier].
func (t *Tier) Delete(ctx context.Context, space string, names []string) []error {
	return each(ctx, t, names, failed, func(name string, _ time.Time) error {
		delete(t.entries, entryID{space: space, name: name})
		return nil
	})
}

// Replace implements [tier.Tier].
func (t *Tier) Replace(ctx context.Context, space string, fill tier.Fill, variantName string) tier.Outcome {
	return each(ctx, t, []tier.Fill{fill}, failedOutcome, func(f tier.Fill, now time.Time) tier.Outcome {
		lease := t.find(space, f.Key, now).lease
		delete(t.entries, idOf(space, f.Key))
		if !lease.is(f.Grant) || len(f.Data) == 0 {
			return tier.Outcome{}
		}
		v := new(variant)
		v.store(lease, f, now)
		f.Key.Variant = variantName
		t.put(space, f.Key, v, now)
		return tier.Outcome{OK: true}
	})[0]
}

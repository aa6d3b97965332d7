package fleet

import (
	"time"

	"github.com/levee/levee/tier"
)

// Item is one load's dealings with the tier about one key.
type Item struct {
	Key    string
	Tags   []string
	Copies int // above 1: the key is split
	Mode   Mode
	Decode Decoder // may be nil

	State State
	Value       // given with Hit; to be set for Settle
	AsOf  int64 // with Hit and Fetch: no invalidation that had returned by then covers the result

	seen    tier.Grant // the latest fill that the tier showed
	seenAt  int64      // when the call that showed it began
	offered bool       // that fill is in Value, and will do if its stamp is the present one
	rival   tier.Grant // the latest lease that was in the way
	awaited tier.Grant // the latest of those that bore the present stamp
	stamp   uint64     // the present stamp; 0 if a token is absent
	stampAt int64      // the stamp is good as of then
	doubt   bool       // another stamp was seen, so the remembered era may be the old one
	lease   tier.Grant
	hurried bool // the tier has failed its batch, so Settle does not wait for an answer
	polls   int
}

// Decoder is given a value that is about to be a Hit. If it reports false, the
// value is counted as garbage and replaced. It may keep data, and must not change it.
type Decoder interface {
	Decode(data []byte) bool
}

// Mode says which fills will do.
type Mode uint8

// The bits of a Mode.
const (
	Refresh     Mode = 1 << iota // only one that is short of its refresh point
	Strict                       // none that rests on this instance's view of the log
	AcceptStale                  // also a value that expired less than Config.Stale ago
)

// State says what the loader is to do with an Item.
type State uint8

// The states.
const (
	Hit     State = iota + 1 // serve Value; it has expired only if that was accepted, or its fetch was waited for
	Fetch                    // fetch, then call Settle
	Wait                     // another instance is fetching: call Await
	Done                     // settled
	Refused                  // settled after the lease was lost: the result is for those who waited, and not to be stored
)

// Value is a value or an absence, with its life on the local clock.
type Value struct {
	Data      []byte
	Absent    bool
	Expires   int64 // 0: there is nothing to store
	RefreshAt int64
}

// Leased reports whether the item holds a lease. Without one, Settle stores nothing.
func (it *Item) Leased() bool { return it.lease != tier.Grant{} }

// fetch tells the loader to go to the origin, under the lease if there is one.
func (it *Item) fetch(lease tier.Grant, now int64) {
	it.State, it.Value, it.AsOf, it.lease = Fetch, Value{}, now, lease
}

// subjects yields all whose invalidation covers the item.
func (it *Item) subjects(yield func(subject) bool) {
	if !yield(everything) || !yield(subject{aKey, it.Key}) {
		return
	}
	for _, tag := range it.Tags {
		if !yield(subject{aTag, tag}) {
			return
		}
	}
}

// since restates v as a fill under a lease whose grant was learnt of at the given
// time. The grant came earlier, so the fill can only expire earlier than v.
func (v Value) since(granted int64) fill {
	offset := func(t int64) time.Duration {
		return time.Duration(min(max(t, granted), granted+int64(tier.MaxKeep)) - granted)
	}
	return fill{life: offset(v.Expires), refresh: offset(min(v.RefreshAt, v.Expires)), absent: v.Absent, data: v.Data}
}

// unpack restates a fill on the local clock. Its age was taken after asked, so it
// can only seem older than it is.
func (f *Fleet) unpack(e tier.Entry, asked int64) (v Value, madeAt tier.Position, ok bool) {
	f.noteDamage(e.Damage)
	if e.Grant == (tier.Grant{}) {
		return Value{}, madeAt, false
	}
	stored, ok := decodeFill(e.Data)
	if !ok {
		f.noteDamage(tier.Garbage)
		return Value{}, madeAt, false
	}
	// An instance with a longer TTL may have made it.
	excess := max(stored.life-stored.queued-f.cfg.TTL, 0)
	start := asked - int64(min(e.Age, 2*tier.MaxKeep)+excess)
	return Value{
		Data:      stored.data,
		Absent:    stored.absent,
		Expires:   start + int64(stored.life),
		RefreshAt: start + int64(stored.refresh),
	}, stored.madeAt, true
}

// offer shows the item a fill.
func (f *Fleet) offer(it *Item, e tier.Entry, asked, now int64) {
	it.seen, it.seenAt = e.Grant, asked
	var ok bool
	it.Value, _, ok = f.unpack(e, asked)
	switch {
	case !ok:
		it.offered = false
	case e.Grant == it.awaited: // however slow the fetch, those who waited get its result
		it.offered = true
	case it.Mode&Refresh != 0:
		it.offered = now < it.RefreshAt
	case it.Mode&AcceptStale != 0 && !it.Absent:
		it.offered = now < it.Expires+int64(f.cfg.Stale)
	default:
		it.offered = now < it.Expires
	}
}

// take makes a Hit of the fill on offer, if it bears the present stamp.
func (f *Fleet) take(it *Item) {
	if !it.offered {
		return
	}
	if it.seen.Stamp != it.stamp {
		it.doubt = true
		return
	}
	it.offered = false
	f.hit(it, min(it.seenAt, it.stampAt))
}

func (f *Fleet) hit(it *Item, asOf int64) bool {
	if !it.Absent && it.Decode != nil && !it.Decode.Decode(it.Data) {
		f.noteDamage(tier.Garbage)
		return false
	}
	it.State, it.AsOf = Hit, asOf
	f.counters.hits.Add(1)
	return true
}

// bypass sends the item to the origin with no lease.
func (f *Fleet) bypass(items ...*Item) {
	for _, it := range items {
		it.fetch(tier.Grant{}, f.cfg.Now())
	}
	f.counters.bypasses.Add(uint64(len(items)))
}

package sim

import "hash/maphash"

// digest stands for a key, so that long keys take no more room than short ones.
// It has 96 random bits: a billion keys collide with odds under 1 in 10^11.
type digest struct{ a, b, c uint32 }

// keyNumbers numbers keys from 0, in the order in which they are first seen. It is
// an open-addressed table with no pointers: a lookup is one cache miss, where a
// map of strings takes three, and the collector has nothing to scan.
type keyNumbers struct {
	seeds [2]maphash.Seed
	slots []keySlot
	count uint32
}

type keySlot struct {
	digest
	numberPlusOne uint32 // 0: the slot is free
}

func newKeyNumbers() *keyNumbers {
	return &keyNumbers{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, slots: make([]keySlot, 1024)}
}

func (k *keyNumbers) digest(key []byte) digest {
	first, second := maphash.Bytes(k.seeds[0], key), maphash.Bytes(k.seeds[1], key)
	return digest{uint32(first), uint32(first >> 32), uint32(second)}
}

func (k *keyNumbers) number(d digest) uint32 {
	slot := k.find(d)
	if slot.numberPlusOne != 0 {
		return slot.numberPlusOne - 1
	}
	k.count++
	*slot = keySlot{d, k.count}
	if int(k.count) > len(k.slots)/4*3 {
		k.grow()
	}
	return k.count - 1
}

// find returns the digest's slot, or the free one where it belongs.
func (k *keyNumbers) find(d digest) *keySlot {
	mask := uint32(len(k.slots) - 1)
	for i := d.a; ; i++ {
		if slot := &k.slots[i&mask]; slot.digest == d || slot.numberPlusOne == 0 {
			return slot
		}
	}
}

func (k *keyNumbers) grow() {
	old := k.slots
	k.slots = make([]keySlot, 2*len(old))
	for _, slot := range old {
		if slot.numberPlusOne != 0 {
			*k.find(slot.digest) = slot
		}
	}
}

package main

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
	"math/rand/v2"
	"strings"

	"github.com/levee/levee/bench/internal/peer"
)

// A sequence is an order of requests for a cache of some size. Requests name
// keys by rank, the most popular first. Every sequence is seeded.
type sequence uint8

const (
	resident sequence = iota // 80% of the size, each key once, shuffled
	popular                  // Zipf over the resident keys
	wide                     // Zipf over ten times the size
	arrivals                 // the keys that such requests bring until a cache is full
	cold                     // as many keys as the size, which no other sequence asks for
	unseen                   // many more such keys
	sequences
)

func (s sequence) ranks(size int) []uint32 {
	held := max(size*8/10, 1)
	switch s {
	case resident:
		ranks := ascending(0, held)
		rand.New(rand.NewPCG(1, 1)).Shuffle(held, func(i, j int) { ranks[i], ranks[j] = ranks[j], ranks[i] })
		return ranks
	case popular:
		return draw(loopLength(10*size, 1<<22), zipf(held, 2))
	case wide:
		return draw(loopLength(100*size, 1<<23), zipf(10*size, 3))
	case arrivals:
		next, seen := zipf(10*size, 4), make([]bool, 10*size)
		return draw(size, func() uint32 {
			for {
				if rank := next(); !seen[rank] {
					seen[rank] = true
					return rank
				}
			}
		})
	case cold:
		return ascending(10*size, size)
	default:
		return ascending(11*size, loopLength(100*size, 1<<22))
	}
}

// loopLength is a power of two, too long for a branch predictor to learn.
func loopLength(want, most int) int {
	return min(1<<bits.Len(uint(max(want, 1<<16))), most)
}

func ascending(from, n int) []uint32 {
	return draw(n, func() uint32 { from++; return uint32(from - 1) })
}

func draw(n int, next func() uint32) []uint32 {
	ranks := make([]uint32, n)
	for i := range ranks {
		ranks[i] = next()
	}
	return ranks
}

// zipf draws ranks below keys with exponent 0.99, which math/rand cannot. It
// inverts the integral of the density, taking rank r to span r+½ to r+1½.
func zipf(keys int, seed uint64) func() uint32 {
	const power = 1 - 0.99
	low, high := math.Pow(0.5, power), math.Pow(float64(keys)+0.5, power)
	random := rand.New(rand.NewPCG(seed, uint64(keys)))
	return func() uint32 {
		x := math.Exp(math.Log(low+random.Float64()*(high-low)) / power)
		return uint32(min(int(x-0.5), keys-1))
	}
}

// scramble is a bijection that leaves no pattern for a weak hash to profit by.
func scramble(rank uint32) uint64 {
	x := (uint64(rank) + 1) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>29) * 0x94d049bb133111eb
	return x ^ x>>32
}

func integerKeys(ranks []uint32) []uint64 {
	keys := make([]uint64, len(ranks))
	for i, rank := range ranks {
		keys[i] = scramble(rank)
	}
	return keys
}

func structKeys(ranks []uint32) []peer.Pair {
	keys := make([]peer.Pair, len(ranks))
	for i, rank := range ranks {
		keys[i] = peer.Pair{Tenant: uint64(rank % 16), ID: scramble(rank)}
	}
	return keys
}

// stringKeys gives every request bytes of its own, as a parser would. So no
// cache finds a key equal by its address alone, and reading the request costs
// no cache miss.
func stringKeys(width int) func([]uint32) []string {
	return func(ranks []uint32) []string {
		var text strings.Builder
		text.Grow(width * len(ranks))
		key := []byte(strings.Repeat("k", width))
		keys := make([]string, len(ranks))
		var id [4]byte
		for i, rank := range ranks {
			binary.BigEndian.PutUint32(id[:], rank*0x9e3779b1)
			hex.Encode(key[width-8:], id[:])
			text.Write(key)
			keys[i] = text.String()[i*width:]
		}
		return keys
	}
}

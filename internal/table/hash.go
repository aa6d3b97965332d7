package table

import (
	"math/bits"
	"math/rand/v2"
)

// salts make a table's hashes unpredictable. Every word of a key is mixed with
// one before it is multiplied, so no chosen key can zero a product.
type salts [5]uint64

func newSalts() (s salts) {
	for i := range s {
		s[i] = rand.Uint64()
	}
	return s
}

func fold(x, y uint64) uint64 {
	hi, lo := bits.Mul64(x, y)
	return hi ^ lo
}

func (s *salts) wordHash(x uint64) uint32 {
	return uint32(fold(fold(x^s[0], 0x9e3779b97f4a7c15), 0xd6e8feb86659fd93))
}

// stringHash hashes 8 to 32 bytes as four words, which may overlap.
func (s *salts) stringHash(text string) uint32 {
	last := len(text) - 8
	inner := min(8, last)
	x := fold(word(text)^s[0], word(text[inner:])^s[1]) ^ fold(word(text[last-inner:])^s[2], word(text[last:])^s[3])
	return uint32(fold(x, s[4]+uint64(last)*0x9e3779b97f4a7c15))
}

func word(text string) uint64 {
	_ = text[7]
	return uint64(text[0]) | uint64(text[1])<<8 | uint64(text[2])<<16 | uint64(text[3])<<24 |
		uint64(text[4])<<32 | uint64(text[5])<<40 | uint64(text[6])<<48 | uint64(text[7])<<56
}

package table

import (
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// hasher makes a table's hashes unpredictable. Every word of a key is mixed
// with a salt before it is multiplied, so no chosen key can zero a product.
type hasher struct {
	salts [4]uint64
	seed  maphash.Seed
}

func newHasher() hasher {
	return hasher{[4]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64()}, maphash.MakeSeed()}
}

func fold(x, y uint64) uint64 {
	hi, lo := bits.Mul64(x, y)
	return hi ^ lo
}

// WordHash is Hash for a key that IsWord.
func (t *Table[K, V]) WordHash(k K) uint32 {
	return uint32(fold(fold(asWord(k)^t.salts[0], 0x9e3779b97f4a7c15), 0xd6e8feb86659fd93))
}

// TextHash is Hash for a key that IsText.
func (h *hasher) TextHash(w Words, length int) uint32 {
	w.a, w.b = bits.Mul64(w.a^h.salts[0], w.b^h.salts[1])
	w.c, w.d = bits.Mul64(w.c^h.salts[2], w.d^h.salts[3])
	w.a, w.b = bits.Mul64(w.a^w.b^uint64(length), w.c^w.d)
	return uint32(w.a ^ w.b)
}

// Hash returns k's hash.
func (t *Table[K, V]) Hash(k K) uint32 {
	if t.IsWord(k) {
		return t.WordHash(k)
	}
	switch text, ok := t.bytesOf(&k); {
	case !ok:
		return uint32(maphash.Comparable(t.seed, k))
	case len(text) < 8 || len(text) > 32:
		return uint32(maphash.String(t.seed, text))
	default:
		return t.TextHash(WordsOf(text, len(text)), len(text))
	}
}

// Words covers a string of 8 to 32 bytes with four words, which may overlap.
type Words struct{ a, b, c, d uint64 }

// WordsOf returns the Words of text, which is length bytes long.
func WordsOf(text string, length int) Words {
	last := length - 8
	inner := min(8, last)
	return Words{word(text, 0), word(text, inner), word(text, last-inner), word(text, last)}
}

// Differ returns 0 if the words are the same.
func (w Words) Differ(v Words) uint64 { return (w.a ^ v.a) | (w.b ^ v.b) | (w.c ^ v.c) | (w.d ^ v.d) }

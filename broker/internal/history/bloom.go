package history

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"unique"
)

// A term is the hash of a word that a search can ask for. The hash is part of the stored format.
type term uint64

func termOf(kind, word string) term {
	sum := sha256.Sum256([]byte(kind + " " + strings.ToLower(word)))
	return term(binary.BigEndian.Uint64(sum[:]))
}

func termsOf[T ~string](kind string, words ...T) []term {
	terms := make([]term, len(words))
	for i, word := range words {
		terms[i] = termOf(kind, string(word))
	}
	return terms
}

// bit returns the position of a term's nth bit among size bits.
func (t term) bit(n, size int) int {
	// Mixing makes the positions independent, also in a small filter.
	x := uint64(t) + uint64(n)*0x9e3779b97f4a7c15
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	return int((x >> 32) * uint64(size) >> 32)
}

// encodeBloom returns a Bloom filter: the number of bits that each term sets, and then the bits.
func encodeBloom(terms []term) []byte {
	// With 3 bytes for each term, one test in 100,000 is falsely positive. The limit bounds a
	// broker's memory, at the price of reading more blocks in a very large fleet.
	const bytesPerTerm, maxBytes = 3, 24 << 10
	terms = slices.Compact(slices.Sorted(slices.Values(terms)))
	size := min(max(len(terms)*bytesPerTerm, 16), maxBytes)
	best := math.Ln2 * 8 * float64(size) / float64(max(len(terms), 1))
	data := make([]byte, 1+size)
	data[0] = byte(min(max(best, 1), 16))
	for _, t := range terms {
		for n := range int(data[0]) {
			bit := t.bit(n, 8*size)
			data[1+bit/8] |= 1 << (bit % 8)
		}
	}
	return data
}

// A bloom is a filter in memory. Equal ones are shared, as those of blocks with calls to the whole
// fleet mostly are.
type bloom struct{ data unique.Handle[string] }

func newBloom(data []byte) bloom { return bloom{unique.Make(string(data))} }

// admits reports whether there are no terms, or the filter may have one of them.
func (b bloom) admits(terms []term) bool {
	return len(terms) == 0 || slices.ContainsFunc(terms, b.mayHave)
}

func (b bloom) mayHave(t term) bool {
	data := b.data.Value()
	for n := 0; len(data) > 1 && n < int(data[0]); n++ {
		if bit := t.bit(n, 8*(len(data)-1)); data[1+bit/8]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return true
}

// Package mask replaces known secret values in text, JSON and streams.
//
// It guards against accidents, such as a script that echoes its environment. A
// program that wants to leak a value can always encode it in a way that no mask
// knows.
package mask

import (
	"slices"
	"sort"
)

// Marker replaces each run of masked bytes.
const Marker = "[masked]"

// pieceSize is the length of the pieces into which a long value is split for searching.
// It limits the work for each byte of text and the bytes that a stream buffers. It also
// lets most of a truncated value be masked.
const pieceSize = 32

// A Mask hides a fixed set of values. It is safe for concurrent use. A nil
// *Mask hides nothing.
type Mask struct {
	pieces []string // Sorted, distinct and not empty.
	// starts is a bit set for rejecting most positions quickly. Bit b of row a is set if a
	// piece can begin with the bytes a, b.
	starts [256][4]uint64
}

// New returns a mask for the values and their common encodings, or nil if all
// are empty.
func New(values ...[]byte) *Mask {
	var pieces []string
	for _, value := range values {
		for _, form := range forms(string(value)) {
			for i := 0; i+pieceSize < len(form); i += pieceSize {
				pieces = append(pieces, form[i:i+pieceSize])
			}
			pieces = append(pieces, form[max(0, len(form)-pieceSize):])
		}
	}
	if len(pieces) == 0 {
		return nil
	}
	slices.Sort(pieces)
	m := &Mask{pieces: slices.Compact(pieces)}
	for _, p := range m.pieces {
		if len(p) == 1 {
			const all = ^uint64(0)
			m.starts[p[0]] = [4]uint64{all, all, all, all}
		} else {
			m.starts[p[0]][p[1]/64] |= 1 << (p[1] % 64)
		}
	}
	return m
}

// String returns s with every value replaced by [Marker]. Values that overlap
// or touch share one marker.
func (m *Mask) String(s string) string {
	if m == nil {
		return s
	}
	scan := scanner{mask: m}
	masked, _ := scan.run(nil, []byte(s), true)
	return string(masked)
}

// match returns the length of the longest piece that text begins with, and
// whether more text could complete a longer one.
func (m *Mask) match(text []byte) (length int, open bool) {
	if len(text) > 1 && m.starts[text[0]][text[1]/64]&(1<<(text[1]%64)) == 0 {
		return 0, false
	}
	// The candidates all begin with text[:i] and are longer than that.
	candidates := m.pieces
	for i, b := range text {
		candidates = candidates[sort.Search(len(candidates), func(c int) bool { return candidates[c][i] >= b }):]
		candidates = candidates[:sort.Search(len(candidates), func(c int) bool { return candidates[c][i] > b })]
		if len(candidates) > 0 && len(candidates[0]) == i+1 {
			length, candidates = i+1, candidates[1:]
		}
		if len(candidates) == 0 {
			return length, false
		}
	}
	return length, true
}

// A scanner masks one text, which may arrive in parts.
type scanner struct {
	mask    *Mask
	covered int  // covered is how many of the next bytes belong to a match that was already found.
	marked  bool // marked is true if the last byte was masked.
}

// run appends the masked text to out. Unless this part is the last, it stops where a
// secret might begin, and returns the remaining bytes for the next call.
func (s *scanner) run(out, text []byte, last bool) (masked, rest []byte) {
	out = slices.Grow(out, len(text))
	for i, b := range text {
		length, open := s.mask.match(text[i:])
		if open && !last {
			return out, text[i:]
		}
		s.covered = max(s.covered, length)
		if s.covered == 0 {
			out, s.marked = append(out, b), false
			continue
		}
		if !s.marked {
			out, s.marked = append(out, Marker...), true
		}
		s.covered--
	}
	return out, nil
}

package bundle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

// A delta makes one packed bundle from another, its base. It is a series of steps. Each has three
// numbers of four bytes: the offset and the length of the bytes to copy from the base, and the
// length of the new bytes that follow the numbers. A delta is neither signed nor stored.
const stepHead = 3 * 4

var errBadDelta = errors.New("the bundle's delta is malformed")

// Delta returns what [ApplyDelta] needs to make packed from base. Of each file that has the same
// path in both, it leaves out the start and the end that they have in common.
func Delta(base, packed []byte) ([]byte, error) {
	before, baseErr := Unpack(base)
	after, err := Unpack(packed)
	if err := errors.Join(baseErr, err); err != nil {
		return nil, err
	}
	type span struct{ start, end int }
	spans, offset := make(map[string]span, len(before)), packHead
	for _, f := range before {
		spans[f.Path] = span{offset, offset + f.packedSize()}
		offset += f.packedSize()
	}
	var w deltaWriter
	w.copy(0, packHead)
	rest := packed[packHead:]
	for _, f := range after {
		entry := rest[:f.packedSize()]
		rest = rest[len(entry):]
		old, found := spans[f.Path]
		switch {
		case !found:
			w.insert(entry)
		case bytes.Equal(base[old.start:old.end], entry):
			w.copy(old.start, len(entry))
		default:
			head := len(entry) - len(f.Data)
			oldData := base[old.start+head : old.end]
			prefix, suffix := commonEnds(oldData, f.Data)
			w.insert(entry[:head])
			w.copy(old.start+head, prefix)
			w.insert(f.Data[prefix : len(f.Data)-suffix])
			w.copy(old.end-suffix, suffix)
		}
	}
	w.endStep()
	return w.delta, nil
}

// commonEnds returns the lengths of the start and the end that a and b share. They do not overlap.
func commonEnds(a, b []byte) (prefix, suffix int) {
	shorter := min(len(a), len(b))
	for prefix < shorter && a[prefix] == b[prefix] {
		prefix++
	}
	for prefix+suffix < shorter && a[len(a)-1-suffix] == b[len(b)-1-suffix] {
		suffix++
	}
	return prefix, suffix
}

// A deltaWriter joins neighbouring copies and insertions into steps.
type deltaWriter struct {
	delta []byte
	// These describe the step that has not ended.
	offset, length int
	inserted       []byte
}

func (w *deltaWriter) copy(offset, length int) {
	if length == 0 {
		return
	}
	if len(w.inserted) > 0 || offset != w.offset+w.length {
		w.endStep()
		w.offset = offset
	}
	w.length += length
}

func (w *deltaWriter) insert(data []byte) { w.inserted = append(w.inserted, data...) }

func (w *deltaWriter) endStep() {
	for _, number := range []int{w.offset, w.length, len(w.inserted)} {
		w.delta = binary.BigEndian.AppendUint32(w.delta, uint32(number))
	}
	w.delta = append(w.delta, w.inserted...)
	w.length, w.inserted = 0, w.inserted[:0]
}

// ApplyDelta returns the size bytes that a delta makes from base. The caller must check them against
// their digest, because neither the delta nor the base is known to be right.
func ApplyDelta(base io.ReaderAt, delta []byte, size int64) ([]byte, error) {
	packed := make([]byte, size)
	rest := packed
	for len(delta) >= stepHead {
		offset := int64(binary.BigEndian.Uint32(delta))
		copied := int64(binary.BigEndian.Uint32(delta[4:]))
		inserted := int64(binary.BigEndian.Uint32(delta[8:]))
		delta = delta[stepHead:]
		if inserted > int64(len(delta)) || copied+inserted > int64(len(rest)) {
			return nil, errBadDelta
		}
		if n, err := base.ReadAt(rest[:copied], offset); int64(n) < copied {
			return nil, err
		}
		copy(rest[copied:], delta[:inserted])
		rest, delta = rest[copied+inserted:], delta[inserted:]
	}
	if len(delta) > 0 || len(rest) > 0 {
		return nil, errBadDelta
	}
	return packed, nil
}

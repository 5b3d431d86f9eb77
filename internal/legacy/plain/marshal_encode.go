package plain

import (
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"
)

// Encode writes v. A String is labelled as UTF-8 if it is, and as bytes if not.
func (Marshal) Encode(v Value) ([]byte, error) {
	w := &marshaler{out: []byte(marshalHeader), symbols: map[Symbol]int{}}
	w.value(v)
	return w.out, w.err
}

type marshaler struct {
	out     []byte
	symbols map[Symbol]int
	err     error
}

func (w *marshaler) value(v Value) {
	switch v := v.(type) {
	case nil:
		w.out = append(w.out, '0')
	case Bool:
		kind := byte('F')
		if v {
			kind = 'T'
		}
		w.out = append(w.out, kind)
	case Number:
		w.number(v)
	case String:
		w.text('"', string(v), utf8.ValidString(string(v)))
	case Symbol:
		if i, seen := w.symbols[v]; seen {
			w.head(';', i)
			return
		}
		w.symbols[v] = len(w.symbols)
		w.text(':', string(v), utf8.ValidString(string(v)) && utf8.RuneCountInString(string(v)) < len(v))
	case Regexp:
		var bits byte
		for _, flag := range regexpFlags() {
			if strings.Contains(v.Flags, flag.letter) {
				bits |= flag.bit
			}
		}
		w.text('/', v.Source, utf8.ValidString(v.Source), bits)
	case Time:
		w.time(v)
	case Array:
		w.head('[', len(v))
		for _, element := range v {
			w.value(element)
		}
	case Hash:
		w.head('{', len(v))
		for _, p := range v {
			w.value(p.Key)
			w.value(p.Value)
		}
	}
}

func (w *marshaler) text(kind byte, s string, isUTF8 bool, suffix ...byte) {
	if isUTF8 {
		w.out = append(w.out, 'I')
	}
	w.head(kind, len(s))
	w.out = append(append(w.out, s...), suffix...)
	if isUTF8 {
		w.integer(1)
		w.value(Symbol("E"))
		w.value(Bool(true))
	}
}

func (w *marshaler) time(t Time) {
	at := t.utc()
	date := 1<<31 | uint32((at.Year()-1900)<<14|int(at.Month()-1)<<10|at.Day()<<5|at.Hour())
	clock := uint32(at.Minute())<<26 | uint32(at.Second()<<20|at.Nanosecond()/1000)
	if t.Local {
		w.out = append(w.out, 'I')
	} else {
		date |= 1 << 30
	}
	w.out = append(w.out, 'u')
	w.value(Symbol("Time"))
	w.integer(8)
	w.out = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(w.out, date), clock)
	if t.Local {
		w.integer(1)
		w.value(Symbol("offset"))
		w.head('i', t.Offset)
	}
}

func (w *marshaler) number(n Number) {
	if n.isFloat() {
		w.text('f', string(n), false)
		return
	}
	if small, ok := Integer(n); ok && -1<<30 <= small && small < 1<<30 {
		w.head('i', int(small))
		return
	}
	large, err := parseInteger(string(n), 10)
	if err != nil {
		w.err = err
		return
	}
	digits := large.Bytes()
	slices.Reverse(digits)
	if len(digits)%2 == 1 {
		digits = append(digits, 0)
	}
	sign := byte('+')
	if large.Sign() < 0 {
		sign = '-'
	}
	w.out = append(w.out, 'l')
	w.head(sign, len(digits)/2)
	w.out = append(w.out, digits...)
}

func (w *marshaler) head(kind byte, n int) {
	w.out = append(w.out, kind)
	w.integer(n)
}

func (w *marshaler) integer(n int) {
	switch {
	case n == 0:
		w.out = append(w.out, 0)
	case 0 < n && n < 123:
		w.out = append(w.out, byte(n+5))
	case -124 < n && n < 0:
		w.out = append(w.out, byte(n-5))
	default:
		var digits []byte
		for ; n != 0 && n != -1; n >>= 8 {
			digits = append(digits, byte(n))
		}
		count := len(digits)
		if n < 0 {
			count = -count
		}
		w.out = append(append(w.out, byte(count)), digits...)
	}
}

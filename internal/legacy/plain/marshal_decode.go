package plain

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/charmap"
)

// Marshal is Ruby's binary format, version 4.8.
type Marshal struct{}

const (
	marshalHeader = "\x04\x08"
	rubyTime      = "2006-01-02 15:04:05 MST"
)

// Decode reads one value. Objects, structs, classes and cycles are refused.
func (Marshal) Decode(data []byte) (Value, error) {
	rest, ok := bytes.CutPrefix(data, []byte(marshalHeader))
	if !ok {
		return nil, errors.New("not in Ruby's Marshal format 4.8")
	}
	r := &unmarshaler{rest: rest, budget: newBudget(len(data))}
	v, err := r.value(0)
	if err == nil && len(r.rest) > 0 {
		err = errors.New("more follows the value")
	}
	if err != nil {
		return nil, fmt.Errorf("reading Marshal data at byte %d: %w", len(data)-len(r.rest), err)
	}
	return v, nil
}

type unmarshaler struct {
	rest    []byte
	budget  budget
	symbols []Symbol
	objects []object
	deepest int // The greatest depth reached within the object being read.
}

// An object is a value that a later link may repeat, with what repeating costs.
type object struct {
	value  Value // Nil while it is being read.
	cost   budget
	height int
}

func (r *unmarshaler) value(depth int) (Value, error) {
	r.deepest = max(r.deepest, depth)
	if err := errors.Join(checkDepth(depth), r.budget.spend(1, 1)); err != nil {
		return nil, err
	}
	kind, err := r.byte()
	annotated := kind == 'I' // Followed by instance variables, such as the encoding.
	if annotated {
		if kind, err = r.byte(); err == nil && !strings.ContainsRune(`":/u`, rune(kind)) {
			err = errors.New("instance variables on a value are not plain data")
		}
	}
	if err != nil {
		return nil, err
	}
	switch kind {
	case '0':
		return nil, nil
	case 'T', 'F':
		return Bool(kind == 'T'), nil
	case 'i':
		n, err := r.integer()
		return Int(n), err
	case ':':
		return r.symbol(annotated, depth)
	case ';':
		i, err := r.below(len(r.symbols))
		if err != nil {
			return nil, err
		}
		return r.symbols[i], r.budget.spend(0, len(r.symbols[i]))
	case '@':
		return r.link(depth)
	case 'u':
		return r.time(annotated, depth)
	case '"', '/', 'f', 'l', '[', '{', '}':
		return r.object(kind, annotated, depth)
	}
	return nil, fmt.Errorf("type %q is not plain data", kind)
}

// object reads a value that takes the next number in the table of objects.
func (r *unmarshaler) object(kind byte, annotated bool, depth int) (v Value, err error) {
	index, before, outer := len(r.objects), r.budget, r.deepest
	r.objects = append(r.objects, object{})
	r.deepest = depth
	switch kind {
	case '"':
		v, err = r.string(annotated, depth)
	case '/':
		v, err = r.regexp(annotated, depth)
	case 'f':
		v, err = r.float()
	case 'l':
		v, err = r.bignum()
	case '[':
		v, err = r.array(depth)
	default:
		if v, err = r.hash(depth); err == nil && kind == '}' {
			_, err = r.value(depth + 1) // The hash's default value.
		}
	}
	r.objects[index] = object{
		v, budget{before.bytes - r.budget.bytes, before.values - r.budget.values}, r.deepest - depth,
	}
	r.deepest = max(r.deepest, outer)
	return v, err
}

func (r *unmarshaler) link(depth int) (Value, error) {
	i, err := r.below(len(r.objects))
	if err != nil {
		return nil, err
	}
	o := r.objects[i]
	if o.value == nil {
		return nil, errors.New("a value contains itself")
	}
	r.deepest = max(r.deepest, depth+o.height)
	return o.value, errors.Join(checkDepth(r.deepest), r.budget.spend(o.cost.values, o.cost.bytes))
}

func (r *unmarshaler) symbol(annotated bool, depth int) (Value, error) {
	name, err := r.bytes()
	if err != nil {
		return nil, err
	}
	s := Symbol(name)
	r.symbols = append(r.symbols, s)
	_, err = r.annotations(annotated, depth)
	return s, err
}

func (r *unmarshaler) string(annotated bool, depth int) (Value, error) {
	text, err := r.bytes()
	if err != nil {
		return nil, err
	}
	notes, err := r.annotations(annotated, depth)
	if err != nil {
		return nil, err
	}
	// Ruby on Windows labels its text with a code page.
	switch notes.Get("encoding") {
	case String("Windows-1252"), String("ISO-8859-1"):
		text, err = charmap.Windows1252.NewDecoder().Bytes(text)
	case String("IBM437"):
		text, err = charmap.CodePage437.NewDecoder().Bytes(text)
	}
	return String(text), err
}

func (r *unmarshaler) regexp(annotated bool, depth int) (Value, error) {
	source, err := r.bytes()
	if err != nil {
		return nil, err
	}
	bits, err := r.byte()
	if err != nil {
		return nil, err
	}
	re := Regexp{Source: string(source)}
	for _, flag := range regexpFlags() {
		if bits&flag.bit != 0 {
			re.Flags += flag.letter
		}
	}
	_, err = r.annotations(annotated, depth)
	return re, err
}

type regexpFlag struct {
	letter string
	bit    byte
}

func regexpFlags() []regexpFlag { return []regexpFlag{{"m", 4}, {"i", 1}, {"x", 2}} }

func (r *unmarshaler) float() (Value, error) {
	text, err := r.bytes()
	if err != nil {
		return nil, err
	}
	text, _, _ = bytes.Cut(text, []byte{0}) // Ruby 1.8 appends more bits of the mantissa.
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return nil, errors.New("a float is malformed")
	}
	return float(f), nil
}

func (r *unmarshaler) bignum() (Value, error) {
	sign, err := r.byte()
	if err != nil {
		return nil, err
	}
	words, err := r.below(len(r.rest) + 1)
	if err != nil {
		return nil, err
	}
	if words > maxDigits/5 { // A word of 16 bits is under five digits.
		return nil, fmt.Errorf("%w: an integer of more than %d digits", ErrLimit, maxDigits)
	}
	digits, err := r.take(2 * words)
	if err != nil {
		return nil, err
	}
	digits = slices.Clone(digits)
	slices.Reverse(digits)
	n := new(big.Int).SetBytes(digits)
	if sign == '-' {
		n.Neg(n)
	}
	return Number(n.String()), nil
}

// time reads the one class with a format of its own that agents commonly return.
func (r *unmarshaler) time(annotated bool, depth int) (Value, error) {
	class, err := r.value(depth + 1)
	if err != nil {
		return nil, err
	}
	if class != Symbol("Time") {
		name, _ := Text(class)
		return nil, fmt.Errorf("an object of class %.40q is not plain data", name)
	}
	packed, err := r.bytes()
	if err != nil {
		return nil, err
	}
	if len(packed) != 8 || packed[3]&0x80 == 0 {
		return nil, errors.New("a time is malformed")
	}
	date, clock := int(binary.LittleEndian.Uint32(packed)&(1<<30-1)), int(binary.LittleEndian.Uint32(packed[4:])>>20)
	at := time.Date(1900+date>>14, time.Month(1+date>>10&15), date>>5&31, date&31, clock>>6, clock&63, 0, time.UTC)
	micro := binary.LittleEndian.Uint32(packed[4:]) & (1<<20 - 1)
	t := Time{UnixMicro: at.UnixMicro() + int64(micro), Local: packed[3]&0x40 == 0}
	// Unlike other objects, it is numbered after its instance variables.
	variables, err := r.annotations(annotated, depth)
	if offset, _ := Integer(variables.Get("offset")); t.Local && -secondsInDay < offset && offset < secondsInDay {
		t.Offset = int(offset)
	}
	var v Value = t
	if year := t.utc().Year(); year < 1900 || year > 9999 {
		v = t.text()
	}
	r.objects = append(r.objects, object{value: v, cost: budget{bytes: len(rubyTime)}})
	return v, err
}

const secondsInDay = 24 * 60 * 60

func (r *unmarshaler) annotations(present bool, depth int) (Hash, error) {
	if !present {
		return nil, nil
	}
	return r.hash(depth)
}

func (r *unmarshaler) array(depth int) (Array, error) {
	n, err := r.below(len(r.rest) + 1)
	a := Array{} // Grown as elements arrive: n is only a claim.
	for ; err == nil && n > 0; n-- {
		var v Value
		v, err = r.value(depth + 1)
		a = append(a, v)
	}
	return a, err
}

func (r *unmarshaler) hash(depth int) (Hash, error) {
	n, err := r.below(len(r.rest) + 1)
	h := Hash{}
	for ; err == nil && n > 0; n-- {
		var p Pair
		if p.Key, err = r.value(depth + 1); err == nil {
			p.Value, err = r.value(depth + 1)
		}
		h = append(h, p)
	}
	return h, err
}

func (r *unmarshaler) bytes() ([]byte, error) {
	n, err := r.below(len(r.rest) + 1)
	if err != nil {
		return nil, err
	}
	return r.take(n)
}

// below reads a length or an index, which must be less than limit.
func (r *unmarshaler) below(limit int) (int, error) {
	n, err := r.integer()
	if err == nil && (n < 0 || n >= int64(limit)) {
		return 0, fmt.Errorf("the length or index %d is out of range", n)
	}
	return int(n), err
}

// integer reads the packed form: one byte that is either a small value or the
// count of the little-endian bytes that follow.
func (r *unmarshaler) integer() (int64, error) {
	first, err := r.byte()
	head := int64(int8(first))
	switch {
	case err != nil || head == 0:
		return 0, err
	case head > 4:
		return head - 5, nil
	case head < -4:
		return head + 5, nil
	}
	digits, err := r.take(int(max(head, -head)))
	n := head >> 63 // All ones if negative.
	for _, digit := range slices.Backward(digits) {
		n = n<<8 | int64(digit)
	}
	return n, err
}

func (r *unmarshaler) byte() (byte, error) {
	b, err := r.take(1)
	if err != nil {
		return 0, err
	}
	return b[0], nil
}

func (r *unmarshaler) take(n int) ([]byte, error) {
	if n > len(r.rest) {
		return nil, io.ErrUnexpectedEOF
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b, r.budget.spend(0, n)
}

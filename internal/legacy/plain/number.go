package plain

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"example.org/muster/internal/base/rubyformat"
)

// maxDigits bounds an integer, since converting one takes more than linear time.
const maxDigits = 1024

// Int returns n as a Number.
func Int(n int64) Number { return Number(strconv.FormatInt(n, 10)) }

// Integer returns the value of a Number that is whole and fits.
func Integer(v Value) (int64, bool) {
	text, _ := v.(Number)
	n, err := strconv.ParseInt(string(text), 10, 64)
	return n, err == nil
}

func (n Number) isFloat() bool { return strings.ContainsAny(string(n), ".eE") }

// float spells f so that Ruby's YAML reader, too, takes it for a float: with a
// point, and a sign on any exponent.
func float(f float64) Value {
	switch {
	case math.IsNaN(f):
		return String("NaN")
	case math.IsInf(f, 1):
		return String("Infinity")
	case math.IsInf(f, -1):
		return String("-Infinity")
	}
	return Number(rubyformat.Float(f).String())
}

func parseInteger(text string, base int) (*big.Int, error) {
	if len(text) > maxDigits {
		return nil, fmt.Errorf("%w: an integer of more than %d digits", ErrLimit, maxDigits)
	}
	n, ok := new(big.Int).SetString(text, base)
	if !ok {
		return nil, fmt.Errorf("%.40q is not an integer", text)
	}
	return n, nil
}

package client

import (
	"fmt"
	"strconv"
	"strings"
)

// An Amount is a number of nodes, or a percentage of them. The zero value is
// unset, which differs from Count(0).
type Amount struct {
	n            int
	percent, set bool
}

// Count returns the amount of n nodes.
func Count(n int) Amount { return Amount{n: n, set: true} }

// Percent returns the amount of n percent of the nodes.
func Percent(n int) Amount { return Amount{n: n, percent: true, set: true} }

// ParseAmount reads "N" or "N%".
func ParseAmount(text string) (Amount, error) {
	digits, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	n, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 31)
	a := Amount{n: int(n), percent: percent, set: true}
	if err != nil || !a.valid() {
		return Amount{}, fmt.Errorf("%q is neither a number of nodes nor a percentage from 0%% to 100%%", text)
	}
	return a, nil
}

func (a Amount) valid() bool { return a.n >= 0 && (!a.percent || a.n <= 100) }

// IsSet reports whether a is not the zero value.
func (a Amount) IsSet() bool { return a.set }

// String returns what ParseAmount reads, or "" if a is unset.
func (a Amount) String() string {
	switch {
	case !a.set:
		return ""
	case a.percent:
		return strconv.Itoa(a.n) + "%"
	}
	return strconv.Itoa(a.n)
}

// Floor returns how many of total nodes a means, rounding a percentage down.
func (a Amount) Floor(total int) int {
	if a.percent {
		return total * a.n / 100
	}
	return a.n
}

// Ceil is like Floor, but rounds a percentage up.
func (a Amount) Ceil(total int) int {
	if a.percent {
		return (total*a.n + 99) / 100
	}
	return a.n
}

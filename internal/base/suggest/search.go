package suggest

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// These limit the work of one Search.
const (
	maxSearchLength = 100
	maxCompared     = 20_000
)

// A Search finds a near miss among many candidates, with a bounded amount of work. It is
// stricter than [Nearest]. Apart from letter case, a near miss differs by one edit for
// every three characters and by two at most, or has two neighbouring characters swapped.
type Search struct {
	typed    string
	compared map[string]bool
	best     string
	least    int
}

// NewSearch starts a search for what typed was meant to be.
func NewSearch(typed string) *Search {
	const maxEdits = 2
	return &Search{typed: strings.ToLower(typed), compared: map[string]bool{}, least: min(maxEdits, len(typed)/3) + 1}
}

// Offer compares text with what was typed. If it is the nearest, Best returns result.
func (s *Search) Offer(text, result string) {
	difference := max(len(text)-len(s.typed), len(s.typed)-len(text))
	if difference >= s.least || len(text) > maxSearchLength || len(s.compared) == maxCompared || s.compared[text] {
		return
	}
	s.compared[text] = true
	text = strings.ToLower(text)
	distance := levenshtein.ComputeDistance(s.typed, text)
	if distance == 2 && isSwap(s.typed, text) {
		distance = 1
	}
	if distance < s.least {
		s.best, s.least = result, distance
	}
}

// Best returns the result of the first of the nearest offers, or "" if none was near.
func (s *Search) Best() string { return s.best }

// isSwap reports whether a is b with two neighbouring characters swapped.
func isSwap(a, b string) bool {
	x, y := []rune(a), []rune(b)
	for i := 0; i+1 < min(len(x), len(y)); i++ {
		if x[i] != y[i] {
			x[i], x[i+1] = x[i+1], x[i]
			break
		}
	}
	return slices.Equal(x, y)
}

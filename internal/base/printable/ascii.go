package printable

import (
	"strconv"
	"strings"
)

// ASCII is for text that a person must read exactly, as before signing it. Text of visible ASCII
// characters, with single spaces between them, is returned as it is. Any other text is quoted as in
// Go, with every control and non-ASCII character escaped. Two different texts never give the same
// result.
func ASCII(s string) string {
	hidden := func(r rune) bool { return r < ' ' || r > '~' }
	isPlain := s != "" && s[0] != '"' && !strings.ContainsFunc(s, hidden) &&
		s == strings.TrimSpace(s) && !strings.Contains(s, "  ")
	if isPlain {
		return s
	}
	// A long run of spaces could push the rest of a line out of sight, or imitate another line.
	return strings.ReplaceAll(strconv.QuoteToASCII(s), "  ", ` \x20`)
}

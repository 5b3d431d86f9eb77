package printable_test

import (
	"math/rand"
	"strconv"
	"strings"
	"testing"
	"testing/quick"

	"example.org/muster/internal/base/printable"
)

func TestASCIIShowsWhatLooksLikeSomethingElse(t *testing.T) {
	for text, want := range map[string]string{
		`grep -c "a\|b" /etc/hosts`: `grep -c "a\|b" /etc/hosts`,
		"ng\u0456nx":                `"ng\u0456nx"`,
		`ng\u0456nx`:                `ng\u0456nx`,
		`"ng\u0456nx"`:              `"\"ng\\u0456nx\""`,
		"a\u200bb\u202ec":           `"a\u200bb\u202ec"`,
		"ok\r\x1b[2K\n\t\x7f\xff":   `"ok\r\x1b[2K\n\t\x7f\xff"`,
		"":                          `""`,
		"/srv ":                     `"/srv "`,
		"a     b":                   `"a \x20 \x20 b"`,
	} {
		if got := printable.ASCII(text); got != want {
			t.Errorf("ASCII(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestASCIICanBeReadBack(t *testing.T) {
	pieces := []string{" ", `"`, `\`, "x20", "a", "\n", "\xff", "\u0456", "\u00a0"}
	readsBack := func(picks []byte) bool {
		var text strings.Builder
		for _, pick := range picks[:len(picks)%7] {
			text.WriteString(pieces[int(pick)%len(pieces)])
		}
		shown := printable.ASCII(text.String())
		if strings.ContainsFunc(shown, func(r rune) bool { return r < ' ' || r > '~' }) {
			return false
		}
		if shown[0] == '"' {
			shown, _ = strconv.Unquote(shown)
		}
		return shown == text.String()
	}
	err := quick.Check(readsBack, &quick.Config{MaxCount: 5000, Rand: rand.New(rand.NewSource(1))})
	if err != nil {
		t.Error(err)
	}
}

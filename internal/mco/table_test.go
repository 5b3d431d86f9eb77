package mco

import (
	"slices"
	"strings"
	"testing"
)

func TestOneWideCellDoesNotWidenEveryRow(t *testing.T) {
	wide := strings.Repeat("w", 100_000)
	for _, write := range []func([][]string) string{columns, aligned} {
		rows := append(slices.Repeat([][]string{{"a", "b"}}, 100), []string{wide, "b"}, []string{"a", wide})
		if text := write(rows); len(text) > 3*len(wide) || !strings.HasSuffix(text, wide+"\n") {
			t.Errorf("%d bytes, ending in %q", len(text), text[len(text)-20:])
		}
	}
}

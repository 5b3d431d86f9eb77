package table

import (
	"slices"
	"strings"
	"testing"
)

func TestFormat(t *testing.T) {
	bracketFirstColumn := func(_, column int, text string) string {
		if column == 0 {
			return "<" + text + ">"
		}
		return text
	}
	for _, c := range []struct {
		name   string
		layout Layout
		rows   [][]string
		want   string
	}{
		{"no rows", Layout{}, nil, ""},
		{"empty last cell", Layout{}, [][]string{{"a", ""}, {"bbb", "c"}}, "a\nbbb  c\n"},
		{"short row", Layout{}, [][]string{{"a long title"}, {"b", "c"}}, "a long title\nb  c\n"},
		{"wide characters", Layout{}, [][]string{{"東京", "x"}, {"abc", "y"}}, "東京  x\nabc   y\n"},
		{"emoji", Layout{}, [][]string{{"🔥", "x"}, {"a", "y"}}, "🔥  x\na   y\n"},
		{"combining mark", Layout{}, [][]string{{"e\u0301", "x"}, {"ab", "y"}}, "e\u0301   x\nab  y\n"},
		{"control characters", Layout{}, [][]string{{"a\tb\n", "\x1b[2J"}, {"c", "d"}}, "a b\\n  \\x1b[2J\nc      d\n"},
		{"aligned right", Layout{AlignRight: true, Gap: 1}, [][]string{{"a", "100"}, {"bb", "2"}}, " a 100\nbb   2\n"},
		{"minimum width", Layout{MinWidths: []int{3}}, [][]string{{"a", "b"}}, "a    b\n"},
		{"style", Layout{Style: bracketFirstColumn}, [][]string{{"a", "x"}, {"bb", "y"}}, "<a>   x\n<bb>  y\n"},
	} {
		if got := c.layout.Format(c.rows); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestOneWideCellDoesNotWidenEveryRow(t *testing.T) {
	wide := strings.Repeat("w", 100_000)
	rows := append(slices.Repeat([][]string{{"a", "b"}}, 100), []string{wide, "b"}, []string{"a", wide})
	text := Format(rows)
	if len(text) > 3*len(wide) || !strings.HasSuffix(text, wide+"\n") {
		t.Errorf("%d bytes, ending in %q", len(text), text[len(text)-20:])
	}
}

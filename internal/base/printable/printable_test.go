package printable

import "testing"

func TestEscapes(t *testing.T) {
	for _, c := range []struct{ in, line, text string }{
		{"Zoë\t東京", "Zoë\t東京", "Zoë\t東京"},
		{"a\nb\r", `a\nb\r`, "a\nb\\r"},
		{"\x1b[2J", `\x1b[2J`, `\x1b[2J`},
		{"\u009b\u202e", `\u009b\u202e`, `\u009b\u202e`},
		{"\x9b\ufffd", "\\x9b\ufffd", "\\x9b\ufffd"},
	} {
		if got := Line(c.in); got != c.line {
			t.Errorf("Line(%q) = %q, want %q", c.in, got, c.line)
		}
		if got := Text(c.in); got != c.text {
			t.Errorf("Text(%q) = %q, want %q", c.in, got, c.text)
		}
	}
}

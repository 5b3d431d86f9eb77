package rubyformat

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func apply(format string, values ...Value) (string, error) {
	f, err := Parse(format)
	if err != nil {
		return "", err
	}
	return f.Apply(values...)
}

// test/legacy compares many more with Ruby itself.
func TestApply(t *testing.T) {
	for _, c := range []struct {
		format string
		values []Value
		want   string
	}{
		{"mean %.6f s", []Value{Float(0.0004)}, "mean 0.000400 s"},
		{"%d%% used", []Value{Float(41.9)}, "41% used"},
		{"%s %s %v", []Value{Integer(7), Float(7), Float(0.00001)}, "7 7.0 1.0e-05"},
		{"%-6s|%3d", []Value{Text("é"), Integer(2)}, "é     |  2"},
		{"%2$d of %1$p", []Value{Text("up"), Integer(3)}, `3 of "up"`},
		{"%d", []Value{Text("9007199254740993")}, "9007199254740993"},
		{"none", []Value{Integer(1)}, "none"},
	} {
		if got, err := apply(c.format, c.values...); err != nil || got != c.want {
			t.Errorf("%q gives %q, %v; want %q", c.format, got, err, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for format, want := range map[string]string{
		"%999999999999999999999d":        "above 100",
		"%.101f":                         "above 100",
		"%*d":                            `"*" is not supported`,
		"%n":                             `"n" is not supported`,
		"100%":                           "write %%",
		"%s %s":                          "a value that there is not",
		"%{name}":                        "a value that there is not",
		"%d":                             "needs a number",
		strings.Repeat("x", MaxLength+1): "longer than",
	} {
		if _, err := apply(format, Text("word")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v; want %q", format, err, want)
		}
	}
}

// checkBounded fails if a format gives much text, or a complaint of package fmt.
func checkBounded(t rapid.TB, format string, n float64) {
	// A conversion has at least two bytes, and the largest number has 1,024 binary digits.
	const limit = MaxLength / 2 * (1030 + MaxWidth)
	for _, v := range []Value{Float(n), Integer(n), Text("text")} {
		got, err := apply(format, v, v)
		if len(got) > limit || err != nil && got != "" || strings.Contains(got, "%!") && !strings.Contains(format, "%%") {
			t.Fatalf("%q of %v gives %q, %v", format, v, got, err)
		}
	}
}

func TestAnyFormatGivesBoundedText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		format := rapid.StringMatching(`(x?%[-+ #0-9.$*<>{}]{0,5}[a-zA-Z%]){0,4}`).Draw(t, "format")
		checkBounded(t, format, rapid.Float64().Draw(t, "n"))
	})
}

func TestEscapedTextIsUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringN(0, 60, 120).Draw(t, "text")
		if got, err := apply(strings.ReplaceAll(text, "%", "%%")); err != nil || got != text {
			t.Fatalf("%q gives %q, %v", text, got, err)
		}
	})
}

func TestAWidthOnlyPads(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		verb := rapid.SampledFrom(strings.Split("d f e g s +x", " ")).Draw(t, "verb")
		flags, verb := verb[:len(verb)-1], verb[len(verb)-1:]
		width, n := rapid.IntRange(1, MaxWidth).Draw(t, "width"), Float(rapid.Float64().Draw(t, "n"))
		plain, _ := apply("%"+flags+verb, n)
		padded, err := apply(fmt.Sprintf("%%%s%d%s", flags, width, verb), n)
		if err != nil || padded != fmt.Sprintf("%*s", width, plain) {
			t.Fatalf("%q, then %q, %v", plain, padded, err)
		}
	})
}

func FuzzFormat(f *testing.F) {
	for _, seed := range []string{"mean %.6f s", "%2$-10s%1$+#x", "%<a>d %{b} %%"} {
		f.Add(seed, 0.0004)
	}
	f.Fuzz(func(t *testing.T, format string, n float64) { checkBounded(t, format, n) })
}

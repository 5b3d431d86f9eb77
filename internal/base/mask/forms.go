package mask

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"example.org/muster/internal/base/printable"
)

// Parts and encodings shorter than these would mask too much other text.
const (
	minLineLength    = 8
	minEncodedLength = 6
)

// forms returns the ways in which programs commonly write value, none empty.
func forms(value string) []string {
	var all []string
	// Shells and parsers drop the white space around a value.
	for _, v := range slices.Compact([]string{value, strings.TrimSpace(value)}) {
		all = append(all, escaped(v)...)
		for _, form := range encoded(v) {
			if len(form) >= minEncodedLength {
				all = append(all, form)
			}
		}
	}
	// Logs indent the lines of a key file, or put a time before each.
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if len(line) >= minLineLength {
			all = append(all, line)
		}
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(form string) bool { return form == "" })
}

// escaped returns v as it is, and as it appears within the quoting of JSON, Go,
// URLs, shells and terminals.
func escaped(v string) []string {
	inner := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	quoted, _ := json.Marshal(v) // A string always encodes.
	inJSON := inner(string(quoted))
	plainJSON := strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(inJSON)
	inQuery := url.QueryEscape(v)
	return []string{
		v,
		string([]rune(v)),
		strings.ToValidUTF8(v, string(utf8.RuneError)),
		strings.ReplaceAll(v, "\n", "\r\n"),
		inJSON,
		plainJSON,
		asciiJSON(plainJSON),
		strings.ReplaceAll(asciiJSON(plainJSON), "/", `\/`),
		inner(strconv.Quote(v)),
		printable.Line(v),
		inQuery,
		strings.ReplaceAll(inQuery, "+", "%20"),
		url.PathEscape(v),
		strings.ReplaceAll(v, "'", `'\''`),
	}
}

func asciiJSON(s string) string {
	var b strings.Builder
	for _, unit := range utf16.Encode([]rune(s)) {
		if unit < utf8.RuneSelf {
			b.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// encoded returns v in hexadecimal, UTF-16 and base64.
func encoded(v string) []string {
	inHex := hex.EncodeToString([]byte(v))
	var wide []byte
	for _, unit := range utf16.Encode([]rune(v)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	all := []string{inHex, strings.ToUpper(inHex), string(wide)}
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		whole := encoding.EncodeToString([]byte(v))
		all = append(all, whole, strings.TrimRight(whole, "="))
		// Within a longer text, such as "user:password", the value starts at
		// one of three offsets, and its end characters depend on its neighbours.
		for offset := range 3 {
			text := encoding.EncodeToString(append(make([]byte, offset), v...))
			if from, to := (offset*8+5)/6, (offset+len(v))*8/6; from < to {
				all = append(all, text[from:to])
			}
		}
	}
	// openssl and base64 break their lines at these widths.
	core := base64.StdEncoding.EncodeToString([]byte(v))[:len(v)*8/6]
	return append(all, wrap(core, 64), wrap(core, 76))
}

func wrap(s string, width int) string {
	var b strings.Builder
	for ; len(s) > width; s = s[width:] {
		b.WriteString(s[:width])
		b.WriteByte('\n')
	}
	return b.String() + s
}

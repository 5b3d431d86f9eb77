// Package printable makes untrusted text safe to show on a terminal or in a log.
package printable

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line escapes everything in s that could move the cursor, reorder text or
// start a control sequence, line breaks included. Tabs stay.
func Line(s string) string { return escape(s, "\t") }

// Text is like Line, but keeps line feeds.
func Text(s string) string { return escape(s, "\t\n") }

func escape(s, keep string) string {
	unsafe := func(r rune) bool {
		if r < utf8.RuneSelf {
			return unicode.IsControl(r) && !strings.ContainsRune(keep, r)
		}
		return r == utf8.RuneError || invisible(r)
	}
	if !strings.ContainsFunc(s, unsafe) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case !unsafe(r), r == utf8.RuneError && size > 1:
			b.WriteString(s[:size])
		case r == '\n':
			b.WriteString(`\n`)
		case r == '\r':
			b.WriteString(`\r`)
		case size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		default:
			fmt.Fprintf(&b, `\u%04x`, r)
		}
		s = s[size:]
	}
	return b.String()
}

// JSON escapes the unsafe characters that JSON allows unescaped in an encoded document.
// The document's meaning does not change.
func JSON(doc []byte) []byte {
	unsafe := func(r rune) bool { return r >= unicode.MaxASCII && invisible(r) }
	if isPlainASCII(doc) || !bytes.ContainsFunc(doc, unsafe) {
		return doc
	}
	safe := make([]byte, 0, len(doc)+32)
	for _, r := range string(doc) {
		if unsafe(r) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	return safe
}

// isPlainASCII reports whether every byte is below DEL.
func isPlainASCII(doc []byte) bool {
	for _, b := range doc {
		if b >= unicode.MaxASCII {
			return false
		}
	}
	return true
}

func invisible(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

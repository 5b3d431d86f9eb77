package filter

import "strings"

// QuotedLength returns the length of the quoted text at the start of s, with both of its quotes.
// It returns 0 if s does not start with a quote, or if the quote is never closed. A program that
// splits a line around a filter must use it, so that it agrees with [Parse].
func QuotedLength(s string) int {
	_, length, _ := unquote(s)
	return length
}

// Quote returns text as one quoted value. ok is false if the text cannot be quoted, which happens
// only to some texts that hold both kinds of quote.
func Quote(text string) (quoted string, ok bool) {
	marks := []string{`'`, `"`}
	for _, mark := range marks {
		if !strings.Contains(text, mark) {
			return mark + text + mark, true
		}
	}
	for _, mark := range marks {
		quoted = mark + strings.ReplaceAll(text, mark, `\`+mark) + mark
		if read, length, _ := unquote(quoted); read == text && length == len(quoted) {
			return quoted, true
		}
	}
	return "", false
}

// unquote reads the quoted text at the start of s. length is 0 if there is none.
//
// A backslash is plain text, so that Windows paths and patterns need no escapes. Before the
// enclosing quote it is an escape only if ending the text there would be a syntax error. So no
// filter has two readings, and a release without escapes refuses each filter that has one.
func unquote(s string) (text string, length int, hasEscapes bool) {
	if s == "" || s[0] != '\'' && s[0] != '"' {
		return "", 0, false
	}
	mark, rest := s[:1], s[1:]
	var read strings.Builder
	for {
		piece, after, closed := strings.Cut(rest, mark)
		if !closed {
			return "", 0, false
		}
		shorter, isEscaped := strings.CutSuffix(piece, `\`)
		if !isEscaped || !hasEscapes && canFollowQuote(after, mark) {
			return read.String() + piece, len(s) - len(after), hasEscapes
		}
		read.WriteString(shorter + mark)
		rest, hasEscapes = after, true
	}
}

// canFollowQuote reports whether rest might be what comes after a closing quote: in any flag, in a
// policy's line, or among the flags of the console's filter box.
func canFollowQuote(rest, mark string) bool {
	between, _, hasAnother := strings.Cut(rest, mark)
	if !hasAnother {
		return true
	}
	// Another quote can only be in a value, an argument, a pattern, a comment or a later flag.
	if !strings.ContainsAny(between, "=<>(/#-") {
		return false
	}
	next := parser{text: rest}
	return next.skipSpace() || next.take(")") || next.keyword("and") || next.keyword("or")
}

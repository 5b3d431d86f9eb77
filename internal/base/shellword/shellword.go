// Package shellword quotes the words of a command that a person will paste into a POSIX shell.
package shellword

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Quote returns text as one word that a POSIX shell leaves unchanged. Invisible characters other than
// a tab or a line feed are spelled out, because a terminal would act on them or hide them.
func Quote(text string) string {
	// zsh expands a word that starts with an equals sign.
	if text != "" && text[0] != '=' && !strings.ContainsFunc(text, isSpecial) {
		return text
	}
	var word strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\'':
			word.WriteString(`'\''`)
		case r == '\n' || r == '\t' || unicode.IsPrint(r) && r != utf8.RuneError:
			word.WriteRune(r)
		default:
			word.WriteString(`'"$(printf '`)
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&word, `\%03o`, b)
			}
			word.WriteString(`')"'`)
		}
		text = text[size:]
	}
	return "'" + word.String() + "'"
}

func isSpecial(r rune) bool {
	plain := r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
	return !plain && !strings.ContainsRune("_-.,/:=@%+", r)
}

// Join quotes words, and joins them with spaces.
func Join(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}

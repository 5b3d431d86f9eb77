package config

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"example.org/muster/internal/base/textfile"
)

// A Line is one "key = value" line as written, outer white space aside.
type Line struct {
	Number     int
	Key, Value string
}

// maxProblems limits the errors that are reported, in case the file is not a
// configuration file at all.
const maxProblems = 50

// ReadLines returns a file's settings without validating their keys or values. If some
// lines are malformed, it returns the other lines and an error that names each bad one.
func ReadLines(path string) ([]Line, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parseLines(path, string(text))
}

// parseLines implements ReadLines. Its errors never quote a line, which may hold a
// password.
func parseLines(path, text string) ([]Line, error) {
	var lines []Line
	var problems []error
	number := 0
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimSpace(line)
		// In a file whose lines end in CR alone, a comment would hide every later line.
		if line == "" || line[0] == '#' && !strings.Contains(line, "\r") {
			continue
		}
		key, value, found := strings.Cut(line, "=")
		key = strings.TrimSpace(key)
		var problem string
		switch {
		case strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }):
			problem = "the line has a control character; save the file as plain text, with LF or CRLF line ends"
		case !found && line[0] == '[':
			problem = `these files have no sections, only "key = value" lines`
		case !found:
			problem = `expected "key = value", or a comment starting with #`
		case checkName(key) != nil:
			problem = `expected a key before "=", made of letters, digits and _ . -`
		default:
			lines = append(lines, Line{number, key, strings.TrimSpace(value)})
			continue
		}
		problems = append(problems, fmt.Errorf("%s:%d: %s", path, number, problem))
		if len(problems) == maxProblems {
			problems = append(problems, fmt.Errorf("%s: too many problems to read on", path))
			break
		}
	}
	return lines, errors.Join(problems...)
}

// commentAt returns where a comment starts in a value, or -1: at a # that
// starts a word and is outside quotes.
func commentAt(value string) int {
	for i := 0; i < len(value); i++ {
		if i > 0 && value[i-1] != ' ' && value[i-1] != '\t' {
			continue
		}
		switch value[i] {
		case '#':
			return i
		case '"', '\'':
			i += strings.IndexByte(value[i+1:], value[i]) + 1
		}
	}
	return -1
}

// unquote removes the quotes from a value that is one quoted string.
func unquote(value string) string {
	if len(value) >= 2 && (value[0] == '"' || value[0] == '\'') &&
		strings.IndexByte(value[1:], value[0]) == len(value)-2 {
		return value[1 : len(value)-1]
	}
	return value
}

// checkName accepts what MCollective allows in an identity.
func checkName(s string) error {
	if s == "" || len(s) > 255 || strings.ContainsFunc(s, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.-", r)
	}) {
		return errors.New("must be 1 to 255 letters, digits and _ . -")
	}
	return nil
}

package factsource

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"example.org/muster/facts"
)

func factsFile(path string, mayBeAbsent bool) *file[facts.Set] {
	return &file[facts.Set]{path: path, parse: parseFacts, mayBeAbsent: mayBeAbsent}
}

func classesFile(path string) *file[[]string] {
	return &file[[]string]{path: path, parse: ParseClasses, mayBeAbsent: true}
}

// parseFacts refuses an empty document, which is what a failed generator leaves.
func parseFacts(text []byte) (facts.Set, error) {
	set, err := facts.Parse(text)
	if err == nil && set.Len() == 0 && !bytes.Contains(text, []byte("{}")) {
		err = errors.New("there are no facts in it (write {} if that is meant)")
	}
	return set, err
}

// ParseClasses reads one class from each line, skipping blank lines and those
// that start with #. The result is sorted, with no repeats.
func ParseClasses(text []byte) ([]string, error) {
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not text in UTF-8, or in UTF-16 with a byte order mark")
	}
	var classes []string
	for line := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			classes = append(classes, line)
		}
	}
	slices.Sort(classes)
	return slices.Compact(classes), nil
}

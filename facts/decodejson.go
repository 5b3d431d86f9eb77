package facts

import (
	"encoding/json"
	"strings"
	"unicode/utf8"
)

// decodeJSON converts a document that json.Valid has accepted. It does not use
// encoding/json's maps, because a broker decodes every node's facts when it starts.
func decodeJSON(valid []byte) (Value, error) {
	w := jsonScanner{string(valid)}
	if !utf8.Valid(valid) {
		w.rest = strings.ToValidUTF8(w.rest, string(utf8.RuneError))
	}
	return w.value(0)
}

// A jsonScanner reads valid JSON from the front of rest.
type jsonScanner struct{ rest string }

// peek returns the first byte of the next value or closing bracket.
func (w *jsonScanner) peek() byte {
	for ; ; w.rest = w.rest[1:] {
		if c := w.rest[0]; c > ' ' && c != ',' && c != ':' {
			return c
		}
	}
}

func (w *jsonScanner) value(depth int) (Value, error) {
	first := w.peek()
	switch first {
	case '"':
		text, err := w.text()
		return scalar(Text, text), err
	case '{', '[':
		if depth == maxDepth {
			return Value{}, errTooDeep
		}
		w.rest = w.rest[1:]
		if first == '[' {
			return w.list(depth + 1)
		}
		return w.object(depth + 1)
	}
	end := strings.IndexAny(w.rest, ",]} \t\r\n")
	if end < 0 {
		end = len(w.rest)
	}
	word := w.rest[:end]
	w.rest = w.rest[end:]
	switch first {
	case 'n':
		return Value{}, nil
	case 't', 'f':
		return NewBool(first == 't'), nil
	}
	return scalar(Number, word), nil
}

func (w *jsonScanner) list(depth int) (Value, error) {
	var parts []string
	for w.peek() != ']' {
		item, err := w.value(depth)
		if err != nil {
			return Value{}, err
		}
		parts = append(parts, item.packed)
	}
	w.rest = w.rest[1:]
	return pack(List, parts), nil
}

func (w *jsonScanner) object(depth int) (Value, error) {
	var entries []entry
	for w.peek() != '}' {
		key, err := w.text()
		if err != nil {
			return Value{}, err
		}
		value, err := w.value(depth)
		if err != nil {
			return Value{}, err
		}
		entries = append(entries, entry{key, value})
	}
	w.rest = w.rest[1:]
	return newMap(entries), nil
}

func (w *jsonScanner) text() (string, error) {
	if text, rest, _ := strings.Cut(w.rest[1:], `"`); !strings.Contains(text, `\`) {
		w.rest = rest
		return text, nil
	}
	end := 1
	for ; w.rest[end] != '"'; end++ {
		if w.rest[end] == '\\' {
			end++
		}
	}
	quoted := w.rest[:end+1]
	w.rest = w.rest[end+1:]
	var text string
	err := json.Unmarshal([]byte(quoted), &text)
	return text, err
}

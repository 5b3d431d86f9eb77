package facts

import (
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"
)

// MarshalJSON writes the value with its numbers as they were written.
func (v Value) MarshalJSON() ([]byte, error) {
	return v.appendJSON(make([]byte, 0, len(v.packed)+len("null"))), nil
}

// UnmarshalJSON reads any JSON value of at most 16 MiB and 64 levels.
func (v *Value) UnmarshalJSON(data []byte) error {
	if len(data) > maxSize {
		return errTooLarge
	}
	if !json.Valid(data) {
		return errors.New("the facts are not valid JSON")
	}
	decoded, err := decodeJSON(data)
	if err == nil {
		*v = decoded
	}
	return err
}

func (v Value) appendJSON(b []byte) []byte {
	brackets := "[]"
	switch v.Kind() {
	case Null:
		return append(b, "null"...)
	case Number, Bool:
		return append(b, v.String()...)
	case Text:
		return appendQuoted(b, v.String())
	case Map:
		brackets = "{}"
	}
	b = append(b, brackets[0])
	for i := range v.Len() {
		if i > 0 {
			b = append(b, ',')
		}
		key, item := v.At(i)
		if v.Kind() == Map {
			b = append(appendQuoted(b, key), ':')
		}
		b = item.appendJSON(b)
	}
	return append(b, brackets[1])
}

func appendQuoted(b []byte, s string) []byte {
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(s) // A string always encodes.
		return append(b, quoted...)
	}
	return append(append(append(b, '"'), s...), '"')
}

// decodeJSON packs a document that json.Valid has accepted. A broker does this
// for every node when it starts, so it builds no maps on the way.
func decodeJSON(valid []byte) (Value, error) {
	w := jsonWalk{string(valid)}
	if !utf8.Valid(valid) {
		w.rest = strings.ToValidUTF8(w.rest, string(utf8.RuneError))
	}
	return w.value(0)
}

type jsonWalk struct{ rest string }

// peek returns the first byte of the next value or closing bracket.
func (w *jsonWalk) peek() byte {
	for ; ; w.rest = w.rest[1:] {
		if c := w.rest[0]; c > ' ' && c != ',' && c != ':' {
			return c
		}
	}
}

func (w *jsonWalk) value(depth int) (Value, error) {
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

func (w *jsonWalk) list(depth int) (Value, error) {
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

func (w *jsonWalk) object(depth int) (Value, error) {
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

func (w *jsonWalk) text() (string, error) {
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

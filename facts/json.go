package facts

import (
	"encoding/json"
	"errors"
	"strings"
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

package plain

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
)

// ToJSON returns v as JSON. Symbols, times and patterns become strings, as does any key
// that is not one, and bytes that are not UTF-8 become U+FFFD.
func ToJSON(v Value) json.RawMessage { return appendJSON(nil, v) }

func appendJSON(out []byte, v Value) []byte {
	switch v := v.(type) {
	case Bool:
		return strconv.AppendBool(out, bool(v))
	case Number:
		return append(out, v...)
	case String:
		quoted, _ := json.Marshal(string(v)) // A string always encodes.
		return append(out, quoted...)
	case Symbol:
		return appendJSON(out, String(v))
	case Regexp:
		return appendJSON(out, String("/"+v.Source+"/"+v.Flags))
	case Time:
		return appendJSON(out, v.text())
	case Array:
		out = append(out, '[')
		for i, element := range v {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(out, element)
		}
		return append(out, ']')
	case Hash:
		out = append(out, '{')
		for i, p := range v {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(append(appendJSON(out, keyText(p.Key)), ':'), p.Value)
		}
		return append(out, '}')
	}
	return append(out, "null"...)
}

// keyText names a key. A container is not spelled out, since keys within keys
// would be quoted once more at each level.
func keyText(key Value) Value {
	switch key.(type) {
	case String, Symbol, Regexp, Time:
		return key
	case Array:
		return String("[...]")
	case Hash:
		return String("{...}")
	}
	return String(ToJSON(key))
}

// FromJSON reads a JSON value, keeping the order of its keys as strings.
func FromJSON(data json.RawMessage) (Value, error) {
	if !json.Valid(data) {
		return nil, errors.New("not valid JSON")
	}
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	return fromJSON(d, 0)
}

func fromJSON(d *json.Decoder, depth int) (Value, error) {
	token, err := d.Token()
	if err := errors.Join(err, checkDepth(depth)); err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case bool:
		return Bool(token), nil
	case string:
		return String(token), nil
	case json.Number:
		if !Number(token).isFloat() {
			return Number(token), nil
		}
		f, _ := token.Float64() // Out of range is an infinity.
		return float(f), nil
	case json.Delim:
		items := Array{}
		for d.More() {
			item, err := fromJSON(d, depth+1)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		_, err := d.Token()
		if token == '[' {
			return items, err
		}
		return pairUp(items), err
	}
	return nil, nil
}

// pairUp makes a Hash of alternating keys and values.
func pairUp(items Array) Hash {
	h := make(Hash, len(items)/2)
	for i := range h {
		h[i] = Pair{items[2*i], items[2*i+1]}
	}
	return h
}

// Symbolize returns h with its own keys, and no deeper ones, as symbols.
func (h Hash) Symbolize() Hash {
	out := make(Hash, len(h))
	for i, p := range h {
		if name, ok := p.Key.(String); ok {
			p.Key = Symbol(name)
		}
		out[i] = p
	}
	return out
}

package mask

import (
	"bytes"
	"encoding/json"
)

// JSON masks the strings, keys and numbers of a document, however they are
// escaped, and leaves the rest as it is. A masked number becomes a string. Input
// that is not JSON comes back masked, as one JSON string.
func (m *Mask) JSON(doc json.RawMessage) json.RawMessage {
	if m == nil || len(doc) == 0 {
		return doc
	}
	if !json.Valid(doc) {
		return quote(m.String(string(doc)))
	}
	out := make([]byte, 0, len(doc))
	for {
		start := bytes.IndexAny(doc, `"-0123456789`)
		if start < 0 {
			return append(out, doc...)
		}
		out = append(out, doc[:start]...)
		token, text := scalar(doc[start:])
		if masked := m.String(text); masked != text {
			out = append(out, quote(masked)...)
		} else {
			out = append(out, token...)
		}
		doc = doc[start+len(token):]
	}
}

// scalar returns the string or number at the start of valid JSON, and its text.
func scalar(doc []byte) (token []byte, text string) {
	if doc[0] != '"' {
		token = doc[:len(doc)-len(bytes.TrimLeft(doc, "+-.0123456789eE"))]
		return token, string(token)
	}
	end := 1
	for ; doc[end] != '"'; end++ {
		if doc[end] == '\\' {
			end++
		}
	}
	token = doc[:end+1]
	_ = json.Unmarshal(token, &text) // The document is valid.
	return token, text
}

func quote(s string) []byte {
	quoted, _ := json.Marshal(s) // A string always encodes.
	return quoted
}

// AppendScalars appends the strings and numbers in valid JSON, but not its keys.
func AppendScalars(values [][]byte, encoded []byte) [][]byte {
	dec := json.NewDecoder(bytes.NewReader(encoded))
	dec.UseNumber()
	for token, err := dec.Token(); err == nil; token, err = dec.Token() {
		switch v := token.(type) {
		case json.Number:
			values = append(values, []byte(v))
		case string:
			if !bytes.HasPrefix(bytes.TrimSpace(encoded[dec.InputOffset():]), []byte(":")) {
				values = append(values, []byte(v))
			}
		}
	}
	return values
}

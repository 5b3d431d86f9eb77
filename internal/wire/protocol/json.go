package protocol

import (
	"bytes"
	"encoding/json"
)

// decodeStrict refuses fields that it does not know: a node must not act on a
// signed request of which it understands only a part.
func decodeStrict[T Call | Grant | Dispatch | Private](data []byte, into *T) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	if err := dec.Decode(into); err != nil {
		return err
	}
	if dec.InputOffset() != int64(len(data)) {
		return errMalformed
	}
	return nil
}

// marshal encodes v without escaping HTML characters, which would make a shell
// command or a document up to six times its size.
func marshal[T any](v T) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), nil
}

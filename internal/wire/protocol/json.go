package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// An UnsupportedError reports a request that is well formed, but has a field or a
// mode that this release does not know. A node must not act on a request that it
// understands only in part.
//
// A function returns this error only if its other checks have passed, and its
// results then hold everything that was understood. So a node can still verify the
// request, and tell the caller why it refuses.
type UnsupportedError struct {
	// What names the field or the mode.
	What string
}

func (e *UnsupportedError) Error() string { return e.What + " is unknown to this release" }

// Invalid reports whether err is an error other than an [UnsupportedError].
func Invalid(err error) bool {
	_, unsupported := errors.AsType[*UnsupportedError](err)
	return err != nil && !unsupported
}

// decodeStrict parses the named part of a request. If the only fault is an unknown
// field, it fills in the known ones and returns an [UnsupportedError].
func decodeStrict[T Call | Grant | Dispatch | Private | ProposalHead | ProposalBody | Decision | BundleHeader | BundleRelease](
	part string, data []byte, into *T,
) error {
	decode := func(strict bool) error {
		dec := json.NewDecoder(bytes.NewReader(data))
		if strict {
			dec.DisallowUnknownFields()
		}
		err := dec.Decode(into)
		if err == nil && dec.InputOffset() != int64(len(data)) {
			return errMalformed
		}
		return err
	}
	strictErr := decode(true)
	if strictErr == nil {
		return nil
	}
	if err := decode(false); err != nil {
		return fmt.Errorf("reading the %s: %w", part, err)
	}
	// encoding/json has no error type for this, and gives the name only in its text.
	field := strings.TrimPrefix(strictErr.Error(), "json: unknown field ")
	return &UnsupportedError{fmt.Sprintf("the %s's field %.80s", part, field)}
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

// Package textfile reads the text files that users write, as UTF-8.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the limit on a configuration, facts, policy or playbook file.
const MaxSize = 16 << 20

// ErrTooLarge reports input past MaxSize.
var ErrTooLarge = errors.New("larger than the limit of 16 MiB")

// Read returns the file's text as UTF-8 with LF line ends and no byte order
// mark. Its errors name the file.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := ReadFrom(f)
	if errors.Is(err, ErrTooLarge) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, err
}

// ReadFrom is like Read, but reads a stream.
func ReadFrom(r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > MaxSize {
		return nil, ErrTooLarge
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, err
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil
}

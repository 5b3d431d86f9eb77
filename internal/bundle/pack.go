package bundle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"example.org/muster/internal/wire/protocol"
)

// A packed bundle is magic and a version byte, and then for each file a byte that is 1 if it is
// executable, its path's length in one byte, its content's length in four, the path and the
// content. It has no times, owners or links, so equal files always give equal bytes.
const (
	magic       = "muster bundle\n"
	packVersion = 1
	packHead    = len(magic) + 1
	fileHead    = 1 + 1 + 4
)

var errMalformed = errors.New("the packed bundle is malformed")

// Pack returns the bundle as bytes. Their [protocol.Sum] is the bundle's digest.
func (c Content) Pack() ([]byte, error) {
	if err := c.checkPaths(); err != nil {
		return nil, err
	}
	size := packHead
	for _, f := range c {
		size += f.packedSize()
	}
	if size > protocol.MaxBundleSize {
		return nil, errTooLarge
	}
	packed := append(append(make([]byte, 0, size), magic...), packVersion)
	for _, f := range c {
		var executable byte
		if f.Executable {
			executable = 1
		}
		packed = append(packed, executable, byte(len(f.Path)))
		packed = binary.BigEndian.AppendUint32(packed, uint32(len(f.Data)))
		packed = append(append(packed, f.Path...), f.Data...)
	}
	return packed, nil
}

func (f File) packedSize() int { return fileHead + len(f.Path) + len(f.Data) }

// Unpack is the inverse of Pack. The files share the memory of packed. It checks the paths and the
// limits, but not what the files say.
func Unpack(packed []byte) (Content, error) {
	rest, found := bytes.CutPrefix(packed, []byte(magic))
	switch {
	case len(packed) > protocol.MaxBundleSize:
		return nil, errTooLarge
	case !found || len(rest) == 0:
		return nil, errMalformed
	case rest[0] != packVersion:
		return nil, fmt.Errorf("the packed bundle has version %d, and this release knows version %d", rest[0], packVersion)
	}
	var c Content
	for rest = rest[1:]; len(rest) > 0; {
		if len(c) == MaxFiles {
			return nil, errTooMany
		}
		if len(rest) < fileHead || rest[0] > 1 {
			return nil, errMalformed
		}
		start := fileHead + uint64(rest[1])
		end := start + uint64(binary.BigEndian.Uint32(rest[2:]))
		if end > uint64(len(rest)) {
			return nil, errMalformed
		}
		c = append(c, File{Path: string(rest[fileHead:start]), Executable: rest[0] == 1, Data: rest[start:end:end]})
		rest = rest[end:]
	}
	if err := c.checkPaths(); err != nil {
		return nil, err
	}
	return c, nil
}

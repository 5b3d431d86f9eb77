// Package download copies a file from nodes, part by part, with filemgr's get
// action. Nothing in a reply has a say in where a copy is written.
package download

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"example.org/muster/internal/wire/protocol"
)

// PartSize is how much is asked of a node at a time.
const PartSize = 2 << 20

// A Part is a reply to get. Size and SHA256 count only in the first.
type Part struct {
	Data   []byte `json:"data"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// ParsePart reads the data of a reply.
func ParsePart(data json.RawMessage) (Part, error) {
	var p Part
	if err := json.Unmarshal(data, &p); err != nil {
		return p, fmt.Errorf("the node's reply is malformed: %w", err)
	}
	return p, nil
}

// BaseName returns the last element of a path on a node of any system.
func BaseName(remote string) (string, error) {
	name := remote[strings.LastIndexAny(remote, `/\`)+1:]
	if !isName(name) {
		return "", fmt.Errorf("%q does not end in a name that a file can have here", remote)
	}
	return name, nil
}

func isName(name string) bool {
	return name != "." && filepath.IsLocal(name) && name == filepath.Base(name)
}

// Save writes the file whose first part is given to dir/identity/name, which it
// returns. next fetches the part at an offset. The file gets its name only once
// it matches the first part's digest, and an earlier copy stays until then.
func Save(ctx context.Context, dir, identity, name string, first Part, next func(ctx context.Context, offset int64) (Part, error)) (string, error) {
	switch {
	case !isName(identity) || !isName(name):
		return "", errors.New("the node's identity cannot be the name of a directory here")
	case first.Size < 0 || first.Size > protocol.MaxAttachment:
		return "", errors.New("the file is larger than the limit of 2 GiB")
	}
	dir = filepath.Join(dir, identity)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	f, err := os.CreateTemp(dir, ".muster-get-*")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	if err = errors.Join(copyParts(ctx, f, first, next), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		os.Remove(f.Name())
		os.Remove(dir) // Only if it is empty.
		return "", err
	}
	return path, nil
}

func copyParts(ctx context.Context, to io.Writer, first Part, next func(context.Context, int64) (Part, error)) error {
	changed := errors.New("the file changed on the node while it was being copied")
	sum := sha256.New()
	to = io.MultiWriter(to, sum)
	for part, offset := first, int64(0); ; {
		n, err := to.Write(part.Data[:min(int64(len(part.Data)), first.Size-offset)])
		if err != nil {
			return err
		}
		if offset += int64(n); offset == first.Size {
			break
		}
		if part, err = next(ctx, offset); err != nil {
			return err
		}
		// Refusing short parts also keeps a node from dripping bytes for ever.
		if int64(len(part.Data)) < min(PartSize, first.Size-offset) {
			return changed
		}
	}
	if hex.EncodeToString(sum.Sum(nil)) != first.SHA256 {
		return changed
	}
	return nil
}

// Package download copies a file from nodes, part by part, with filemgr's get
// action. A reply cannot influence where the copy is written.
package download

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/wire/protocol"
)

// MaxPartSize is the most that a node returns in one part.
const MaxPartSize = 4 << 20

// A Part is the reply to a get at offset 0.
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

// NodeDir makes the private directory in dir that holds a node's copies, and returns its path.
func NodeDir(dir, identity string) (string, error) {
	if !isName(identity) {
		return "", errors.New("the node's identity cannot be the name of a directory here")
	}
	dir = filepath.Join(dir, identity)
	return dir, os.MkdirAll(dir, 0o700)
}

// Save writes a file to dir/identity/name, and returns that path. It starts with the first part, and
// takes the others from rest. An earlier copy is replaced only when the new one is complete and
// matches the digest in the first part.
func Save(dir, identity, name string, first Part, rest iter.Seq2[[]byte, error]) (string, error) {
	switch {
	case !isName(name):
		return "", fmt.Errorf("%q cannot be the name of a file here", name)
	case first.Size < 0 || first.Size > protocol.MaxAttachment:
		return "", errors.New("the file is larger than the limit of 2 GiB")
	}
	dir, err := NodeDir(dir, identity)
	if err != nil {
		return "", err
	}
	const tempPrefix = ".muster-get-"
	atomicfile.RemoveAbandoned(dir, tempPrefix)
	f, err := atomicfile.Create(dir, tempPrefix)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	err = copyParts(f, first, rest)
	if err == nil {
		err = f.Commit(path)
	}
	if err != nil {
		f.Discard()
		os.Remove(dir) // This succeeds only if the directory is empty.
		return "", err
	}
	return path, nil
}

func copyParts(to io.Writer, first Part, rest iter.Seq2[[]byte, error]) error {
	sum := sha256.New()
	to = io.MultiWriter(to, sum)
	if _, err := to.Write(first.Data[:min(int64(len(first.Data)), first.Size)]); err != nil {
		return err
	}
	for data, err := range rest {
		if err == nil {
			_, err = to.Write(data)
		}
		if err != nil {
			return err
		}
	}
	if hex.EncodeToString(sum.Sum(nil)) != first.SHA256 {
		return errors.New("the file changed on the node while it was being copied")
	}
	return nil
}

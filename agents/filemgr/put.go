package filemgr

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/base/atomicfile"
)

// tempPrefix begins the name of a file that is still being written.
const tempPrefix = ".muster-put-"

type putInput struct {
	File    string  `json:"file"`
	Content *string `json:"content"`
	Mode    string  `json:"mode"`
	Owner   string  `json:"owner"`
	Group   string  `json:"group"`
	Parents bool    `json:"parents"`
	Noop    bool    `json:"noop"`
}

type putReply struct {
	Size    *int64 `json:"size,omitempty"`
	SHA256  string `json:"sha256,omitempty"`
	Mode    string `json:"mode"`
	Changed bool   `json:"changed"`
}

// wanted returns the attributes that the file is to have, given those it has.
func (in putInput) wanted(have attributes, secret bool) (attributes, error) {
	want := have
	switch {
	case in.Mode != "":
		n, err := strconv.ParseUint(in.Mode, 8, 12)
		if err != nil {
			return want, agents.Errorf(agents.InvalidInput, `input "mode" must be permissions in octal, such as 0640`)
		}
		want.mode = fs.FileMode(n).Perm()
		for bit, flag := range specialBits() {
			if n&bit != 0 {
				want.mode |= flag
			}
		}
	case secret:
		want.mode = 0o600
	}
	if err := want.setOwners(in.Owner, in.Group); err != nil {
		return want, err
	}
	if in.Mode == "" && (want.uid != have.uid || want.gid != have.gid) {
		want.mode &^= fs.ModeSetuid | fs.ModeSetgid // As chown does.
	}
	return want, nil
}

func (in putInput) source(req *agents.Request) (*agents.Attachment, error) {
	content, secret := req.Secrets["content"]
	given := secret || in.Content != nil
	switch {
	case given == (req.Attachment != nil):
		return nil, agents.Errorf(agents.InvalidInput,
			`put needs either the input "content" or an attached file, as mco file put sends`)
	case !given:
		return req.Attachment, nil
	case !secret:
		content = []byte(*in.Content)
	}
	sum := sha256.Sum256(content)
	return &agents.Attachment{
		Size: int64(len(content)), SHA256: hex.EncodeToString(sum[:]), Reader: bytes.NewReader(content),
	}, nil
}

func put(ctx context.Context, req *agents.Request, in putInput) (*putReply, error) {
	if err := requireAbsolute(in.File); err != nil {
		return nil, err
	}
	source, err := in.source(req)
	if err != nil {
		return nil, err
	}
	old, info, done, err := openExisting(ctx, in)
	if err != nil {
		return nil, err
	}
	defer done()
	have := attributes{0o644, -1, -1}
	if old != nil {
		have = attributesOf(info)
	}
	_, secret := req.Secrets["content"]
	want, err := in.wanted(have, secret)
	if err != nil {
		return nil, err
	}
	reply := &putReply{Mode: octal(want.mode)}
	if req.Attachment != nil { // A digest would let a short secret be guessed.
		reply.Size, reply.SHA256 = &source.Size, source.SHA256
	}

	if old != nil && info.Size() == source.Size {
		sum := sha256.New()
		if _, err := io.Copy(sum, old); err != nil {
			return nil, err
		}
		if hex.EncodeToString(sum.Sum(nil)) == source.SHA256 {
			if want.alreadySet(in.File, have) {
				return reply, nil
			}
			// Only the attributes differ. The file is still replaced, so that a hard link to the
			// old file, or an open handle, does not gain the new permissions.
			source = &agents.Attachment{
				Size: source.Size, SHA256: source.SHA256, Reader: io.NewSectionReader(old, 0, source.Size),
			}
		}
	}
	if !in.Noop {
		if err := replace(in, source, want, old); err != nil {
			return nil, err
		}
	}
	reply.Changed = true
	return reply, nil
}

// openExisting opens the file that is to be replaced, or returns nil.
func openExisting(ctx context.Context, in putInput) (*os.File, fs.FileInfo, func(), error) {
	info, err := os.Lstat(in.File)
	switch {
	case err == nil && info.IsDir(), os.IsPathSeparator(in.File[len(in.File)-1]):
		err = fmt.Errorf("%s is a directory; name the file to write", in.File)
	case errors.Is(err, fs.ErrNotExist):
		err = checkParent(in.File)
		if in.Parents {
			err = nil
		}
	case err != nil:
	case info.Mode()&fs.ModeSymlink != 0:
		// Following the link would let anyone who can write to the directory redirect the write.
		target, _ := os.Readlink(in.File)
		err = fmt.Errorf("%s is a symbolic link to %s; name the file itself, or remove the link first", in.File, target)
	default:
		return openRegular(ctx, in.File, noFollow)
	}
	return nil, nil, func() {}, err
}

// replace writes a private file beside the destination and renames it, so that
// nobody sees it incomplete or with the wrong attributes. It closes old.
func replace(in putInput, source *agents.Attachment, want attributes, old *os.File) error {
	dir := filepath.Dir(in.File)
	if in.Parents {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	atomicfile.RemoveAbandoned(dir, tempPrefix)
	f, discard, err := createTemp(dir, want)
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	defer discard()
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(f, sum), source)
	if err == nil && !strings.EqualFold(hex.EncodeToString(sum.Sum(nil)), source.SHA256) {
		err = errors.New("the content does not match its digest")
	}
	if err == nil {
		err = want.apply(f.File, old)
	}
	old.Close() // Windows cannot replace an open file.
	if err == nil {
		err = f.Commit(in.File)
	}
	if err != nil {
		return fmt.Errorf("%s is unchanged: %w", in.File, err)
	}
	return atomicfile.SyncDir(dir)
}

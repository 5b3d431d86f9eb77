package filemgr

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"

	"example.org/muster/agents"
)

const (
	defaultPartSize = 1 << 20
	maxPartSize     = 4 << 20
	maxFileSize     = 2 << 30
)

type getInput struct {
	File   string `json:"file"`
	Offset int64  `json:"offset"`
	Length int64  `json:"length"`
}

type getReply struct {
	Data   []byte `json:"data"`
	Size   int64  `json:"size"`
	Mode   string `json:"mode"`
	SHA256 string `json:"sha256,omitempty"`
}

// get returns one part of a file, and keeps no state between parts. The reply for the
// first part has the file's size and digest. With those a caller can copy a log that
// keeps growing, and can detect any other change.
func get(ctx context.Context, _ *agents.Request, in getInput) (*getReply, error) {
	if err := requireAbsolute(in.File); err != nil {
		return nil, err
	}
	if in.Offset < 0 || in.Length < 0 || in.Length > maxPartSize {
		return nil, agents.Errorf(agents.InvalidInput, "offset cannot be negative, and length is from 1 to %d",
			maxPartSize)
	}
	f, info, done, err := openRegular(ctx, in.File, 0)
	if err != nil {
		return nil, err
	}
	defer done()
	if info.Size() > maxFileSize {
		return nil, fmt.Errorf("%s has %d bytes, more than the limit of 2 GiB", in.File, info.Size())
	}
	reply := &getReply{Size: info.Size(), Mode: octal(info.Mode())}
	reply.Data, err = io.ReadAll(io.NewSectionReader(f, in.Offset, cmp.Or(in.Length, defaultPartSize)))
	if err != nil || in.Offset > 0 {
		return reply, err
	}
	// Files in /proc and /sys report a wrong size and differ at each read, so a first part
	// that reached the end is taken as the whole file.
	sum := sha256.New()
	sum.Write(reply.Data)
	reply.Size = int64(len(reply.Data))
	if reply.Size == cmp.Or(in.Length, defaultPartSize) {
		rest, err := io.Copy(sum,
			io.NewSectionReader(f, reply.Size, max(0, cmp.Or(info.Size(), maxFileSize)-reply.Size)))
		if err != nil {
			return nil, err
		}
		reply.Size += rest
	}
	reply.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return reply, nil
}

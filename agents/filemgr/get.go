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
	usualPart   = 1 << 20
	largestPart = 4 << 20
	largestFile = 2 << 30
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

// get keeps nothing between parts. The first one fixes a size and a digest, so a
// caller can copy a log that grows meanwhile, and notices any other change.
func get(ctx context.Context, _ *agents.Request, in getInput) (*getReply, error) {
	if err := absolute(in.File); err != nil {
		return nil, err
	}
	if in.Offset < 0 || in.Length < 0 || in.Length > largestPart {
		return nil, agents.Errorf(agents.InvalidInput, "offset cannot be negative, and length is from 1 to %d", largestPart)
	}
	f, info, done, err := openRegular(ctx, in.File, 0)
	if err != nil {
		return nil, err
	}
	defer done()
	if info.Size() > largestFile {
		return nil, fmt.Errorf("%s has %d bytes, more than the limit of 2 GiB", in.File, info.Size())
	}
	reply := &getReply{Size: info.Size(), Mode: octal(info.Mode())}
	if reply.Data, err = io.ReadAll(io.NewSectionReader(f, in.Offset, cmp.Or(in.Length, usualPart))); err != nil || in.Offset > 0 {
		return reply, err
	}
	// The files of /proc and /sys misstate their size and differ at each reading,
	// so a first part that reached the end is the whole file.
	sum := sha256.New()
	sum.Write(reply.Data)
	reply.Size = int64(len(reply.Data))
	if reply.Size == cmp.Or(in.Length, usualPart) {
		rest, err := io.Copy(sum, io.NewSectionReader(f, reply.Size, max(0, cmp.Or(info.Size(), largestFile)-reply.Size)))
		if err != nil {
			return nil, err
		}
		reply.Size += rest
	}
	reply.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return reply, nil
}

package filemgr

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"

	"example.org/muster/agents"
	"example.org/muster/internal/filetree"
	"example.org/muster/internal/wire/protocol"
)

const (
	defaultPartSize = 1 << 20
	maxPartSize     = 4 << 20
)

type getInput struct {
	File   string `json:"file"`
	Offset int64  `json:"offset"`
	Length int64  `json:"length"`

	Recursive bool            `json:"recursive"`
	Parts     []filetree.Part `json:"parts"`
}

type getReply struct {
	Data   []byte `json:"data"`
	Size   int64  `json:"size"`
	Mode   string `json:"mode"`
	SHA256 string `json:"sha256,omitempty"`

	Entries filetree.Manifest `json:"entries,omitempty"`
	Skipped []string          `json:"skipped,omitempty"`
	Parts   [][]byte          `json:"parts,omitzero"`
}

// get returns one part of a file, and keeps no state between parts. The reply for the
// first part has the file's size and digest. With those a caller can copy a log that
// keeps growing, and can detect any other change.
func get(ctx context.Context, req *agents.Request, in getInput) (*getReply, error) {
	reply, err := read(ctx, in)
	switch {
	case err != nil || req.SendBinary == nil:
	case reply.Parts != nil:
		req.SendBinary(protocol.JoinParts(reply.Parts))
		reply.Parts = nil
	default:
		req.SendBinary(reply.Data)
		reply.Data = nil
	}
	return reply, err
}

func read(ctx context.Context, in getInput) (*getReply, error) {
	if err := requireAbsolute(in.File); err != nil {
		return nil, err
	}
	if in.Recursive || in.Parts != nil {
		return getTree(ctx, in)
	}
	if in.Offset < 0 || in.Length < 0 || in.Length > maxPartSize {
		return nil, agents.Errorf(agents.InvalidInput, "offset cannot be negative, and length is from 1 to %d",
			maxPartSize)
	}
	f, info, done, err := openRegular(ctx, in.File)
	if err != nil {
		return nil, err
	}
	defer done()
	if info.Size() > filetree.MaxSize {
		return nil, fmt.Errorf("%s has %d bytes, more than the limit of 2 GiB", in.File, info.Size())
	}
	reply := &getReply{Size: info.Size(), Mode: filetree.Octal(info.Mode())}
	reply.Data, err = filetree.ReadPart(f, in.Offset, cmp.Or(in.Length, defaultPartSize))
	if err != nil || in.Offset > 0 {
		return reply, err
	}
	// Files in /proc and /sys report a wrong size and differ at each read, so the size is what
	// can be read, and a first part that reached the end is taken as the whole file.
	var whole io.Reader = bytes.NewReader(reply.Data)
	if read := int64(len(reply.Data)); read == cmp.Or(in.Length, defaultPartSize) {
		whole = io.MultiReader(whole, io.NewSectionReader(f, read, filetree.MaxSize))
	}
	reply.Size, reply.SHA256, err = filetree.Digest(io.Discard, whole)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", in.File, err)
	}
	return reply, nil
}

package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"example.org/muster/internal/caller"
	"example.org/muster/internal/wire/protocol"
)

// upload gives the broker what it lacks of an attachment, to keep for a time.
func (c *Client) upload(ctx context.Context, a *Attachment, keep time.Duration) (*protocol.Attachment, error) {
	broker, err := c.broker()
	if err != nil {
		return nil, err
	}
	name, err := a.identify()
	if err != nil {
		return nil, err
	}
	chunk := protocol.Chunk{Attachment: *name, Keep: keep.Milliseconds()}
	buf := make([]byte, min(protocol.ChunkSize, name.Size))
	for {
		has, err := caller.Ask(ctx, broker, protocol.OpAttach, chunk)
		if err != nil {
			return nil, fmt.Errorf("uploading the file: %w", err)
		}
		if a.Progress != nil {
			a.Progress(has.Size)
		}
		switch {
		case has.Size == name.Size:
			return name, nil
		case a.Content == nil:
			return nil, errors.New("the broker no longer has this job's file")
		case has.Size < chunk.Offset+int64(len(chunk.Data)) || has.Size > name.Size:
			return nil, errors.New("the broker did not keep the file; it may have changed during the upload")
		}
		chunk.Offset, chunk.Data = has.Size, buf[:min(protocol.ChunkSize, name.Size-has.Size)]
		if _, err := io.ReadFull(io.NewSectionReader(a.Content, chunk.Offset, protocol.ChunkSize), chunk.Data); err != nil {
			return nil, fmt.Errorf("reading the file: %w", err)
		}
	}
}

func (a *Attachment) identify() (*protocol.Attachment, error) {
	switch {
	case a.stored != nil:
		return a.stored, nil
	case a.Content == nil || a.Size < 0:
		return nil, errors.New("the attachment has no content")
	case a.Size > protocol.MaxAttachment:
		return nil, errors.New("the file is larger than the limit of 2 GiB")
	}
	sum := sha256.New()
	if _, err := io.CopyN(sum, io.NewSectionReader(a.Content, 0, a.Size), a.Size); err != nil {
		return nil, fmt.Errorf("reading the file: %w", err)
	}
	return &protocol.Attachment{Digest: protocol.Digest(sum.Sum(nil)), Size: a.Size}, nil
}

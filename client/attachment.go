package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// upload makes sure that the broker has an attachment, and will keep it for the given time.
func (c *Client) upload(ctx context.Context, a *Attachment, keep time.Duration) (*protocol.Attachment, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return nil, err
	}
	id, err := a.identify()
	if err != nil {
		return nil, err
	}
	return id, broker.Upload(ctx, transport.Upload{Attachment: *id, Content: a.Content, Keep: keep, Progress: a.Progress})
}

// identify returns the digest and size by which the broker and the nodes know the file.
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

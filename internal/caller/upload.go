package caller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"example.org/muster/internal/base/inflight"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// An upload has at most maxUploadChunks in transit, and no more than the broker stores in uploadDelay.
const (
	maxUploadChunks = 32
	uploadDelay     = time.Second
)

// Upload implements [transport.Broker]. It asks how much of the file the broker has, and sends the
// rest. After a failover it asks again, and goes on from there.
func (c *Caller) Upload(ctx context.Context, u transport.Upload) error {
	if u.Progress == nil {
		u.Progress = func(int64) {}
	}
	up := &upload{Upload: u, head: protocol.Chunk{Attachment: u.Attachment, Job: u.Job, Keep: u.Keep.Milliseconds()}}
	furthest, deadline := int64(-1), time.Time{}
	for {
		has, err := Ask(ctx, c, protocol.OpAttach, up.head)
		if err != nil {
			return fmt.Errorf("uploading the file: %w", err)
		}
		if err := up.noteStored(has.Size, 0); err != nil || up.stored == u.Size {
			return err
		}
		if u.Content == nil {
			return errors.New("the broker no longer has this job's file")
		}
		conn, err := c.link.Current()
		if err == nil {
			err = up.send(ctx, conn, has.TakesBytes)
		}
		if up.stored > furthest {
			furthest, deadline = up.stored, time.Now().Add(failoverTimeout)
		}
		switch {
		case err == nil && up.stored == u.Size:
			return nil
		case err == nil: // Another upload of the file is further on.
		case !isFailover(err) || time.Now().After(deadline) || !retry.Sleep(ctx, 100*time.Millisecond):
			return err
		}
	}
}

// An upload is the state of one file on its way to the broker.
type upload struct {
	transport.Upload
	head   protocol.Chunk
	stored int64
	// buffer holds the chunk that is being sent. Chunks leave one after another, so they share it.
	buffer []byte
}

// noteStored takes the broker's word of how much it has, which must be at least expected.
func (u *upload) noteStored(size, expected int64) error {
	if size < expected || size > u.Size {
		return errors.New("the broker did not keep the file; it may have changed during the upload")
	}
	u.stored = size
	u.Progress(size)
	return nil
}

// send sends the chunks that the broker lacks. It stops early if the broker has more than was sent.
// A broker of release 1.0 takes chunks only as JSON, and one at a time.
func (u *upload) send(ctx context.Context, conn *bus.Conn, asBytes bool) error {
	offset, previous := u.stored, make(chan struct{})
	close(previous)
	produce := func() inflight.Task[protocol.Attached] {
		if offset >= u.Size {
			return nil
		}
		chunk, after, sent := u.head, previous, make(chan struct{})
		chunk.Offset = offset
		offset, previous = offset+protocol.ChunkSize, sent
		return func(ctx context.Context) (protocol.Attached, error) {
			select {
			case <-after:
				return u.sendChunk(ctx, conn, chunk, asBytes, func() { close(sent) })
			case <-ctx.Done():
				return protocol.Attached{}, ctx.Err()
			}
		}
	}
	window := inflight.NewWindow(maxUploadChunks, uploadDelay)
	chunks := inflight.NewQueue(ctx, window, inflight.NewBudget(maxUploadChunks), produce)
	defer chunks.Close()
	for u.stored < u.Size {
		end := min(u.stored+protocol.ChunkSize, u.Size)
		has, err := chunks.Next(maxUploadChunks)
		if err != nil {
			return fmt.Errorf("uploading the file: %w", err)
		}
		if err := u.noteStored(has.Size, end); err != nil || has.Size > end {
			return err
		}
	}
	return nil
}

// sendChunk reads a chunk's data and sends it. Unless that fails, it calls sent once the next
// chunk may follow.
func (u *upload) sendChunk(
	ctx context.Context, conn *bus.Conn, chunk protocol.Chunk, asBytes bool, sent func(),
) (protocol.Attached, error) {
	head, size := chunk.AppendHead(u.buffer[:0]), int(min(protocol.ChunkSize, u.Size-chunk.Offset))
	u.buffer = slices.Grow(head, size)[:len(head)+size]
	chunk.Data = u.buffer[len(head):]
	if _, err := io.ReadFull(io.NewSectionReader(u.Content, chunk.Offset, int64(size)), chunk.Data); err != nil {
		return protocol.Attached{}, fmt.Errorf("reading it: %w", err)
	}
	if asBytes {
		return bus.AskAhead(ctx, conn, protocol.OpAttachBytes, u.buffer, sent)
	}
	has, err := bus.Ask(ctx, conn, protocol.OpAttach, chunk)
	if err == nil {
		sent()
	}
	return has, err
}

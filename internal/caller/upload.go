package caller

import (
	"context"
	"errors"
	"fmt"
	"io"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// Upload implements [transport.Broker]. The first chunk has no data, and only asks how much
// of the file the broker has.
func (c *Caller) Upload(ctx context.Context, u transport.Upload) error {
	chunk := protocol.Chunk{Attachment: u.Attachment, Job: u.Job, Keep: u.Keep.Milliseconds()}
	buf := make([]byte, min(protocol.ChunkSize, u.Size))
	for {
		stored, err := Ask(ctx, c, protocol.OpAttach, chunk)
		if err != nil {
			return fmt.Errorf("uploading the file: %w", err)
		}
		if u.Progress != nil {
			u.Progress(stored.Size)
		}
		switch {
		case stored.Size == u.Size:
			return nil
		case u.Content == nil:
			return errors.New("the broker no longer has this job's file")
		case stored.Size < chunk.Offset+int64(len(chunk.Data)) || stored.Size > u.Size:
			return errors.New("the broker did not keep the file; it may have changed during the upload")
		}
		chunk.Offset = stored.Size
		chunk.Data = buf[:min(protocol.ChunkSize, u.Size-stored.Size)]
		section := io.NewSectionReader(u.Content, chunk.Offset, protocol.ChunkSize)
		if _, err := io.ReadFull(section, chunk.Data); err != nil {
			return fmt.Errorf("reading the file: %w", err)
		}
	}
}

package caller

import (
	"context"
	"time"

	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const (
	// maxSenders is the most names that a question about replies lists. For more targets
	// the client reads the whole record.
	maxSenders = 512
	// maxRecordRead bounds the reading of a record, to which a broker could add for ever.
	maxRecordRead = time.Hour
)

// fetchMissed reads some targets' frames from the job's record, and passes them to the
// collector. It returns the targets for which it found no whole result. It ignores
// errors, because the call does not depend on the store.
func (x *exchange) fetchMissed(conn *bus.Conn, identities []string) (missing []string) {
	if len(identities) == 0 || !x.record.stored() {
		return identities
	}
	wanted := make(map[string]bool, len(identities))
	for _, identity := range identities {
		wanted[identity] = true
	}
	query := protocol.JobRepliesQuery{ID: x.record.id}
	if len(identities) <= maxSenders {
		query.Senders = identities
	}
	ctx, cancel := context.WithTimeout(x.ctx, maxRecordRead)
	defer cancel()
	pieces := storedPieces{}
	for len(wanted) > 0 {
		page, err := bus.AskWithin(ctx, conn, pollTimeout, protocol.OpJobReplies, query)
		if err != nil || len(page.Frames) == 0 || page.Cursor <= query.Cursor {
			break
		}
		query.Cursor = page.Cursor
		for _, data := range page.Frames {
			frame, err := protocol.DecodeFrame(data)
			if err != nil || !wanted[frame.From.Identity] {
				continue
			}
			x.replies.enqueue(frame.From.Identity, data)
			if pieces.add(&frame.Frame) {
				delete(wanted, frame.From.Identity)
			}
		}
	}
	for _, identity := range identities {
		if wanted[identity] {
			missing = append(missing, identity)
		}
	}
	return missing
}

// storedPieces holds the pieces that were found in a record. A record may have a final
// frame without them, if they were lost on the way to the broker or were too large to keep.
type storedPieces map[pieceID]bool

type pieceID struct {
	sender string
	seq    uint32
}

// add notes a frame, and reports whether it is the final frame of a whole result.
func (s storedPieces) add(f *protocol.Frame) (whole bool) {
	if f.Kind == protocol.FramePiece {
		s[pieceID{f.From.Identity, f.Seq}] = true
	}
	if f.Kind != protocol.FrameFinal {
		return false
	}
	head, err := f.DecodeResult()
	if err != nil {
		return false
	}
	for seq := f.Seq - head.Pieces; seq < f.Seq; seq++ {
		if !s[pieceID{f.From.Identity, seq}] {
			return false
		}
	}
	return true
}

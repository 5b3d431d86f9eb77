package caller

import (
	"sync"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

const (
	// maxCopiedPieces bounds the bytes of pieces that one call keeps. Past it only final
	// frames are kept, which hold the outcomes.
	maxCopiedPieces = 32 << 20
	// supplyPage is about how many bytes of frames one note carries.
	supplyPage = 512 << 10
)

// replyCopies holds a call's verified frames until its record is closed. A broker can lose a
// reply that the client got, and a node does not send every reply again. The frames carry
// the nodes' signatures, so the record can still be verified.
type replyCopies struct {
	spool spool

	mu         sync.Mutex
	frames     map[string][]spooled
	pieceBytes int
	// refusals holds the outcomes of targets that could not verify the request. Such a frame
	// names a dispatch that the record may not hold, so the client vouches for it instead.
	refusals []protocol.JobOutcome
}

// keep takes a verified frame, and the result that it completed, if any. It does nothing
// if c is nil.
func (c *replyCopies) keep(f *protocol.Frame, envelope []byte, call protocol.Digest, r *transport.TargetResult) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	identity := f.From.Identity
	switch {
	case r != nil && f.Answers != call:
		refusal := protocol.JobOutcome{Outcome: r.Outcome, Reason: r.Message, Targets: []string{identity}}
		c.refusals = append(c.refusals, refusal)
	case r != nil:
		c.frames[identity] = append(c.frames[identity], c.spool.put(envelope))
	case f.Kind == protocol.FramePiece && c.pieceBytes+len(envelope) <= maxCopiedPieces:
		c.pieceBytes += len(envelope)
		c.frames[identity] = append(c.frames[identity], c.spool.put(envelope))
	}
}

// supply passes the frames of some targets to send, in order and a page at a time.
func (c *replyCopies) supply(identities []string, send func(frames [][]byte) error) error {
	var page [][]byte
	size := 0
	for _, identity := range identities {
		for _, held := range c.frames[identity] {
			envelope, err := c.spool.take(held)
			if err != nil {
				return err
			}
			page, size = append(page, envelope), size+len(envelope)
			if size < supplyPage {
				continue
			}
			if err := send(page); err != nil {
				return err
			}
			page, size = nil, 0
		}
		delete(c.frames, identity)
	}
	if page == nil {
		return nil
	}
	return send(page)
}

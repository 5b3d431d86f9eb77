package caller

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"example.org/muster/agents"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A reply verifies one node's frames and puts its result together.
type reply struct {
	// If from has no instance, any instance is accepted, and the first verified frame sets it.
	from protocol.Target
	// A frame must name the digest of the call. A refusal may name that of the signed request
	// instead.
	call, request protocol.Digest

	next    uint32 // The sequence number that output must have reached.
	pieces  map[uint32]spooled
	size    int
	lost    bool // Some output never came.
	invalid int
	// progress counts the signs that the result is arriving: one notice, and each piece.
	progress int
	// restart is the restart notice with the highest number, which is restartSeq.
	restart    protocol.RestartNotice
	restartSeq uint32
	// resent is true if the node may have received the request twice.
	resent bool
	// problem is why a frame was discarded, to explain a missing result.
	problem error
}

// maxInvalid is how many invalid frames one sender may send before the rest are ignored.
const maxInvalid = 64

var errPieceLost = errors.New("a piece of it was lost")

// decodeRelevant decodes a frame. It returns nil for one that is malformed, repeated, or
// not for this reply, so that no time is spent verifying it.
func (r *reply) decodeRelevant(data []byte) *protocol.SealedFrame {
	if r.invalid >= maxInvalid {
		return nil
	}
	f, err := protocol.DecodeFrame(data)
	switch {
	case err != nil:
		r.discard(err)
	case f.From.Identity != r.from.Identity || r.from.Instance != "" && f.From.Instance != r.from.Instance:
		r.discard(errors.New("it came from another node or instance"))
	case f.Answers != r.call && (f.Answers != r.request || f.Kind != protocol.FrameFinal):
		r.discard(errors.New("it answers another request"))
	case f.Kind == protocol.FrameRestart:
		if f.Seq > r.restartSeq {
			return &f
		}
	case f.Kind != protocol.FrameFinal && f.Kind != protocol.FramePiece && f.Kind != protocol.FrameBlock &&
		f.Seq < r.next: // Output seen before.
	default:
		return &f
	}
	return nil
}

func (r *reply) discard(why error) {
	r.invalid++
	r.problem = why
}

// take adds a frame to the reply, and returns the event that it yields, if any. unverified
// is the error from verifying the frame. arrived is zero for a frame from a job's record.
func (r *reply) take(f *protocol.SealedFrame, unverified error, sp *spool, arrived time.Time) transport.Event {
	if unverified != nil {
		r.discard(fmt.Errorf("it could not be verified: %w", unverified))
		return transport.Event{}
	}
	event, err := r.read(&f.Frame, sp, arrived)
	if err != nil {
		r.discard(err)
	}
	return event
}

func (r *reply) read(f *protocol.Frame, sp *spool, arrived time.Time) (event transport.Event, err error) {
	r.from = f.From
	switch f.Kind {
	case protocol.FrameStdout, protocol.FrameStderr:
		event.Output = &transport.Output{
			Identity: f.From.Identity, Stderr: f.Kind == protocol.FrameStderr, Data: f.Data, AfterGap: f.Seq > r.next,
		}
		r.lost = r.lost || f.Seq > r.next
		r.next = f.Seq + 1
	case protocol.FrameNotice:
		r.progress = max(r.progress, 1)
	case protocol.FrameRestart:
		notice, err := f.DecodeRestartNotice()
		if err != nil {
			return event, err
		}
		r.restart, r.restartSeq = notice, f.Seq
		event.Waiting = &transport.Waiting{Identity: f.From.Identity, For: notice.Waiting}
	case protocol.FramePiece, protocol.FrameBlock:
		if _, seen := r.pieces[f.Seq]; seen {
			break
		}
		r.size += protocol.PieceSize // A short block counts in full, which bounds their number.
		shortBlock := f.Kind == protocol.FrameBlock && len(f.Data) < protocol.PieceSize
		if r.size > protocol.MaxResult || len(f.Data) != protocol.PieceSize && !shortBlock {
			return event, errors.New("its pieces are not of the sizes allowed")
		}
		if r.pieces == nil {
			r.pieces = map[uint32]spooled{}
		}
		r.pieces[f.Seq] = sp.put(f.Data)
		r.progress++
	case protocol.FrameFinal:
		event.Result, err = r.final(f, sp, arrived)
	}
	return event, err
}

func (r *reply) final(f *protocol.Frame, sp *spool, arrived time.Time) (*transport.TargetResult, error) {
	head, err := f.DecodeResult()
	if err != nil {
		return nil, err
	}
	if f.Answers != r.call && head.Outcome != protocol.Denied && head.Outcome != protocol.Failed {
		return nil, errors.New("it gives a result for a request that the node did not verify")
	}
	if r.resent && head.Clock != 0 && strings.HasSuffix(head.Message, protocol.MayHaveRunBefore) {
		return nil, errors.New("it refuses a copy of the request, and the node no longer knows of the first")
	}
	firstPiece := f.Seq - head.Pieces
	first := firstPiece - head.Blocks
	for seq := first; seq < f.Seq; seq++ {
		if _, ok := r.pieces[seq]; !ok {
			return nil, errPieceLost
		}
	}
	binary, err := r.join(sp, first, head.Blocks, nil)
	if err != nil {
		return nil, err
	}
	data, err := r.join(sp, firstPiece, head.Pieces, f.Data)
	if err != nil {
		return nil, err
	}

	result := &transport.TargetResult{
		Identity: f.From.Identity, Outcome: head.Outcome, Status: head.Status, Size: head.Size, Replied: true,
		Needs: head.Needs, Spent: head.Spent, Binary: binary,
		Message: head.Message[:min(len(head.Message), protocol.MaxMessage)],
	}
	switch {
	// A refusal has no data. A broker could name another call's digest as that of a job's request.
	case len(data) == 0 || f.Answers != r.call:
	case tooDeep(data):
		result.Outcome, result.Status = protocol.Failed, agents.OtherError
		result.Message = fmt.Sprintf("the node reported %s, but its reply is nested too deeply to use", head.Outcome)
	case data[0] == '{' && json.Valid(data):
		result.Data = data
		if !utf8.Valid(data) {
			result.Data = bytes.ToValidUTF8(data, []byte("\uFFFD"))
		}
	default:
		result.Outcome, result.Status, result.Message = protocol.Failed, agents.OtherError, "the node's reply is not a JSON object"
	}
	if !arrived.IsZero() {
		result.Message += skew(head.Clock, arrived)
		result.OutputCut = first > r.next
		if (r.lost || result.OutputCut) && head.Outcome == protocol.OK {
			result.Message = "OK, but some of the live output was lost on its way"
		}
	}
	return result, nil
}

// join returns the data of count frames from first on, followed by rest.
func (r *reply) join(sp *spool, first, count uint32, rest []byte) ([]byte, error) {
	if count == 0 {
		return rest, nil
	}
	data := make([]byte, 0, int(count)*protocol.PieceSize+len(rest))
	for seq := first; seq < first+count; seq++ {
		piece, err := sp.take(r.pieces[seq])
		delete(r.pieces, seq)
		if err != nil {
			return nil, err
		}
		data = append(data, piece...)
	}
	return append(data, rest...), nil
}

// tooDeep reports whether JSON is nested too deeply to embed in another document, or would
// become far too large when it is indented.
func tooDeep(data []byte) bool {
	const maxDepth, maxIndents = 1000, 2 * protocol.MaxResult
	depth, indents, quoted := 0, 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
			indents += 2 * depth // For its first line and its last.
		case c == '}' || c == ']':
			depth--
		case c == ',':
			indents += depth
		}
		if depth > maxDepth || indents > maxIndents {
			return true
		}
	}
	return false
}

// skew says how far a node's clock is from ours, if that is why it refused.
func skew(clock protocol.Millis, arrived time.Time) string {
	ahead := clock.Time().Sub(arrived).Round(time.Second)
	switch {
	case clock == 0 || ahead.Abs() < 2*time.Second:
		return ""
	case ahead > 0:
		return fmt.Sprintf("; clock skew: the node's clock is %v ahead of this host's", ahead)
	}
	return fmt.Sprintf("; clock skew: the node's clock is %v behind this host's", -ahead)
}

func (r *reply) release(sp *spool) {
	for _, piece := range r.pieces {
		sp.drop(piece)
	}
	r.pieces = nil
}

package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/inflight"
	"example.org/muster/internal/filetree"
	"example.org/muster/internal/wire/protocol"
)

const (
	// One request asks for parts with at most this many bytes, and this many bytes of paths.
	maxBatchBytes = 2 << 20
	maxBatchPaths = 64 << 10

	// A session has at most maxReads of such requests under way beside the next one of each copy.
	// A copy has no more than its node answers in readDelay.
	maxReads  = 8
	readDelay = 2 * time.Second
)

func (s *Session) readBudget() inflight.Budget {
	s.makeReadAhead.Do(func() { s.readAhead = inflight.NewBudget(maxReads) })
	return s.readAhead
}

// A readQueue makes a copy's requests ahead of their use.
type readQueue struct {
	*inflight.Queue[getReply]
	// ahead stays zero for a node of release 1.0. It repeats only its last few replies after a
	// lost connection.
	ahead int
}

func (f remoteFiles) readAhead(ctx context.Context, produce func() inflight.Task[getReply]) *readQueue {
	window := inflight.NewWindow(maxReads, readDelay)
	return &readQueue{Queue: inflight.NewQueue(ctx, window, f.session.readBudget(), produce)}
}

func (q *readQueue) next(ctx context.Context) (getReply, error) {
	reply, err := q.Next(q.ahead)
	if ctx.Err() != nil {
		return reply, errors.New("interrupted")
	}
	if reply.binary {
		q.ahead = maxReads
	}
	return reply, err
}

// A FileRange is a range of the bytes of a file on one node.
type FileRange struct {
	Collective, Node, Path string
	// The range runs from Start up to End, which it does not include.
	Start, End int64
	// Timeout limits the wait for each reply.
	Timeout time.Duration
}

// ReadFile yields a range of a node's file in order, and keeps several parts in transit. An error
// comes last; it is a [NotOKError] if the node did not answer ok. The node signs each part, but
// the file may change between them, so check the whole against the digest that filemgr's get gives
// at offset 0. The session must include "filemgr get".
func (s *Session) ReadFile(ctx context.Context, r FileRange) iter.Seq2[[]byte, error] {
	from := remoteFiles{session: s, collective: r.Collective, node: r.Node, path: r.Path, timeout: r.Timeout}
	return func(yield func([]byte, error) bool) {
		asked := r.Start
		reads := from.readAhead(ctx, func() inflight.Task[getReply] {
			if asked >= r.End {
				return nil
			}
			inputs := agents.Inputs{
				"offset": strconv.AppendInt(nil, asked, 10),
				"length": strconv.AppendInt(nil, min(maxBatchBytes, r.End-asked), 10),
			}
			asked += maxBatchBytes
			return func(ctx context.Context) (getReply, error) { return from.get(ctx, inputs) }
		})
		defer reads.Close()
		for offset := r.Start; offset < r.End; offset += maxBatchBytes {
			reply, err := reads.next(ctx)
			if err == nil && int64(len(reply.Data)) != min(maxBatchBytes, r.End-offset) {
				err = errors.New("the file changed on the node while it was being copied")
			}
			if !yield(reply.Data, err) || err != nil {
				return
			}
		}
	}
}

// A partQueue fetches parts of a directory's files in order, with many parts in each request.
// Close it after use.
type partQueue struct {
	*readQueue
	parts   []filetree.Part // Those that next has not returned.
	fetched [][]byte        // The bytes of the first of them.
	err     error
}

func (f remoteFiles) queueParts(ctx context.Context, parts []filetree.Part) *partQueue {
	unasked := parts
	return &partQueue{parts: parts, readQueue: f.readAhead(ctx, func() inflight.Task[getReply] {
		if len(unasked) == 0 {
			return nil
		}
		batch := firstBatch(unasked)
		unasked = unasked[len(batch):]
		return func(ctx context.Context) (getReply, error) { return f.getParts(ctx, batch) }
	})}
}

// nextPart returns the next part with its bytes. Once a request has failed, it makes no more.
func (q *partQueue) nextPart(ctx context.Context) (part filetree.Part, data []byte, err error) {
	if q.err == nil && len(q.fetched) == 0 {
		var reply getReply
		reply, q.err = q.next(ctx)
		q.fetched = reply.Parts
	}
	if q.err != nil {
		return part, nil, q.err
	}
	part, data = q.parts[0], q.fetched[0]
	q.parts, q.fetched = q.parts[1:], q.fetched[1:]
	if data == nil {
		return part, nil, fmt.Errorf("%s was removed on the node while it was being copied", part.Path)
	}
	return part, data[:min(int64(len(data)), part.Length)], nil
}

// firstBatch returns as many of the first parts as one request asks for.
func firstBatch(parts []filetree.Part) []filetree.Part {
	size, names := int64(0), 0
	for i, part := range parts {
		size += part.Length
		names += len(part.Path)
		if i > 0 && (size > maxBatchBytes || names > maxBatchPaths) {
			return parts[:i]
		}
	}
	return parts
}

func (f remoteFiles) getParts(ctx context.Context, parts []filetree.Part) (getReply, error) {
	encoded, _ := json.Marshal(parts) // Strings and numbers always encode.
	reply, err := f.get(ctx, agents.Inputs{"parts": encoded})
	if err != nil {
		return reply, err
	}
	if reply.binary {
		reply.Parts, err = protocol.SplitParts(reply.Data, len(parts))
	}
	if err != nil || len(reply.Parts) != len(parts) {
		return reply, errors.New("the node's reply is malformed: it has the wrong number of parts")
	}
	return reply, nil
}

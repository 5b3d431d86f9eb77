package caller

import (
	"context"
	"fmt"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// JobResults implements [transport.Broker].
func (c *Caller) JobResults(
	ctx context.Context, j *transport.Job, follow bool, see func(transport.TargetResult),
) error {
	r := jobReader{Job: j, caller: c, see: see, open: make(map[string]*reply, len(j.Targets)), spool: &spool{}}
	defer r.spool.close()
	for _, identity := range j.Targets {
		r.open[identity] = &reply{from: protocol.Target{Identity: identity}, call: j.CallDigest, request: j.Request}
	}
	var record protocol.JobRecord
	for {
		// The record is read before the replies. In the other order, a target whose reply arrived
		// between the two reads would appear in neither.
		latest, err := Ask(ctx, c, protocol.OpJobGet, protocol.JobID{ID: j.Call.ID})
		if err == nil {
			record, err = latest, r.readReplies(ctx)
		}
		if follow && ctx.Err() != nil {
			break
		}
		if err != nil {
			return err
		}
		if !follow || r.isComplete(record) || !retry.Sleep(ctx, pollInterval) {
			break
		}
	}
	r.finish(record)
	return nil
}

// A jobReader verifies a job's stored replies.
type jobReader struct {
	*transport.Job
	caller *Caller
	see    func(transport.TargetResult)
	open   map[string]*reply // The targets that have not been reported yet.
	spool  *spool
	cursor uint64
}

func (r *jobReader) readReplies(ctx context.Context) error {
	for len(r.open) > 0 {
		query := protocol.JobRepliesQuery{ID: r.Call.ID, Cursor: r.cursor}
		page, err := Ask(ctx, r.caller, protocol.OpJobReplies, query)
		if err != nil || len(page.Frames) == 0 {
			return err
		}
		r.cursor = page.Cursor
		for _, data := range page.Frames {
			frame, err := protocol.DecodeFrame(data)
			reply := r.open[frame.From.Identity]
			if err != nil || reply == nil {
				continue
			}
			if frame.Answers == r.QueueRequest {
				reply.request = r.QueueRequest
			}
			sealed := reply.decodeRelevant(data)
			if sealed == nil {
				continue
			}
			unverified := sealed.Verify(r.caller.provider)
			if event := reply.take(sealed, unverified, r.spool, time.Time{}); event.Result != nil {
				reply.release(r.spool)
				delete(r.open, frame.From.Identity)
				r.see(*event.Result)
			}
		}
	}
	return nil
}

// isComplete reports whether no result is expected any more.
func (r *jobReader) isComplete(record protocol.JobRecord) bool {
	final := map[string]bool{}
	for _, group := range record.Unanswered {
		for _, identity := range group.Targets {
			final[identity] = group.Outcome != protocol.Queued
		}
	}
	for identity, reply := range r.open {
		if !final[identity] && reply.problem == nil {
			return false
		}
	}
	return true
}

// finish reports the targets that have no verified reply. Only a node's signature can make
// an outcome ok, so the broker's outcomes are restricted.
func (r *jobReader) finish(record protocol.JobRecord) {
	for _, group := range record.Unanswered {
		switch group.Outcome {
		case protocol.Down, protocol.Skipped, protocol.Queued, protocol.Denied, protocol.Failed:
		default:
			group.Outcome = protocol.Silent
		}
		for _, identity := range group.Targets {
			if reply := r.open[identity]; reply != nil && reply.problem == nil {
				delete(r.open, identity)
				r.see(transport.Unanswered(identity, group.Outcome, group.Reason))
			}
		}
	}
	for _, identity := range r.Targets {
		if reply := r.open[identity]; reply != nil && reply.problem != nil {
			reason := fmt.Sprintf("the stored reply was discarded (%v)%s", reply.problem, mayHaveRun)
			r.see(transport.Unanswered(identity, protocol.Silent, reason))
		}
	}
}

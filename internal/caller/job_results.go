package caller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
	"example.org/muster/security"
)

// JobResults implements [transport.Broker].
func (c *Caller) JobResults(
	ctx context.Context, j *transport.Job, follow bool, see func(transport.TargetResult),
) error {
	r := c.newJobReader(j, see)
	defer r.spool.close()
	var record protocol.JobRecord
	for {
		// The record is read before the replies. In the other order, a target whose reply arrived
		// between the two reads would appear in neither.
		latest, err := Ask(ctx, c, protocol.OpJobGet, protocol.JobID{ID: j.Call.ID})
		seenBefore := slices.Collect(maps.Keys(r.partial))
		if err == nil {
			r.confirms = latest.Confirms
			err = r.readReplies(ctx)
		}
		if err == nil {
			record = latest
		}
		if follow && ctx.Err() != nil {
			break
		}
		if err != nil {
			return err
		}
		// The record says nothing of a result that was stored after it was read.
		if !record.AwaitsOutput {
			r.reportPartial(seenBefore)
		}
		ended := isFinished(record) && !record.AwaitsOutput
		if !follow || len(r.open)+len(r.held) == 0 || ended || !retry.Sleep(ctx, pollInterval) {
			break
		}
	}
	r.reportPartial(j.Targets)
	r.finish(record)
	return nil
}

// A jobReader verifies a job's stored replies.
type jobReader struct {
	*transport.Job
	caller *Caller
	nodes  security.Verifier
	see    func(transport.TargetResult)
	open   map[string]*reply // The targets that have not been reported yet.
	// partial holds the results that lack their data. A whole copy may follow in the record.
	partial map[string]transport.TargetResult
	// held holds the ok results of a job whose client confirms them, until the record says which stand.
	held     map[string]transport.TargetResult
	confirms bool
	spool    *spool
	cursor   uint64
}

func (c *Caller) newJobReader(j *transport.Job, see func(transport.TargetResult)) *jobReader {
	r := &jobReader{
		Job: j, caller: c, nodes: sinceIssue(j, c.provider), see: see, spool: &spool{},
		held: map[string]transport.TargetResult{},
		open: make(map[string]*reply, len(j.Targets)), partial: map[string]transport.TargetResult{},
	}
	for _, identity := range j.Targets {
		r.open[identity] = &reply{from: protocol.Target{Identity: identity}, call: j.CallDigest}
	}
	return r
}

func (r *jobReader) readReplies(ctx context.Context) error {
	for len(r.open) > 0 {
		query := protocol.JobRepliesQuery{ID: r.Call.ID, Cursor: r.cursor}
		page, err := Ask(ctx, r.caller, protocol.OpJobReplies, query)
		if err != nil {
			return err
		}
		if len(page.Frames) == 0 {
			break
		}
		r.cursor = page.Cursor
		for _, data := range page.Frames {
			r.readFrame(data)
		}
	}
	return nil
}

// reportPartial reports those of the targets whose results still lack their data.
func (r *jobReader) reportPartial(identities []string) {
	for _, identity := range identities {
		if result, ok := r.partial[identity]; ok {
			r.report(result)
		}
	}
}

func (r *jobReader) readFrame(data []byte) {
	frame, err := protocol.DecodeFrame(data)
	reply := r.open[frame.From.Identity]
	if err != nil || reply == nil {
		return
	}
	reply.request = r.Requests[0]
	if slices.Contains(r.Requests, frame.Answers) {
		reply.request = frame.Answers
	}
	sealed := reply.decodeRelevant(data)
	if sealed == nil {
		return
	}
	unverified := sealed.Verify(r.nodes)
	if result := reply.take(sealed, unverified, r.spool, time.Time{}).Result; result != nil {
		r.report(*result)
	} else if unverified == nil && sealed.Kind == protocol.FrameFinal && sealed.Answers == r.CallDigest {
		r.keepOutcome(&sealed.Frame)
	}
}

// keepOutcome takes the outcome from a verified final frame whose pieces are not all stored.
func (r *jobReader) keepOutcome(final *protocol.Frame) {
	head, err := final.DecodeResult()
	if err != nil {
		return
	}
	message := cmp.Or(head.Message[:min(len(head.Message), protocol.MaxMessage)], "OK")
	r.partial[final.From.Identity] = transport.TargetResult{
		Identity: final.From.Identity, Outcome: head.Outcome, Status: head.Status, Replied: true, DataDropped: true,
		Message: message + "; its output is not in the job's record",
	}
}

func (r *jobReader) report(result transport.TargetResult) {
	r.open[result.Identity].release(r.spool)
	delete(r.open, result.Identity)
	delete(r.partial, result.Identity)
	if r.confirms && result.Outcome == protocol.OK {
		r.held[result.Identity] = result
		return
	}
	r.see(result)
}

// isFinished reports whether the broker counts no target as running or queued.
func isFinished(record protocol.JobRecord) bool {
	unfinished := record.Targets
	for outcome, n := range record.Outcomes {
		if outcome != protocol.Queued {
			unfinished -= n
		}
	}
	return record.Targets > 0 && unfinished <= 0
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
			result := transport.Unanswered(identity, group.Outcome, group.Reason)
			if _, held := r.held[identity]; held {
				delete(r.held, identity)
				r.see(result)
			} else if r.open[identity] != nil {
				r.report(result)
			}
		}
	}
	for _, identity := range r.Targets {
		result, held := r.held[identity]
		switch reply := r.open[identity]; {
		case held && isFinished(record):
			r.see(result)
		case reply == nil:
		case reply.problem != nil:
			reason := fmt.Sprintf("the stored reply was discarded (%v)%s", reply.problem, mayHaveRun)
			r.report(transport.Unanswered(identity, protocol.Silent, reason))
		case isFinished(record):
			r.report(transport.Unanswered(identity, protocol.Silent, "the broker did not give its reply"+mayHaveRun))
		}
	}
}

package caller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A Job is a stored call whose caller's signature has been verified.
type Job struct {
	protocol.Contents
	caller  *Caller
	targets []string
	// The digests of the requests that a node may have refused unverified.
	request, queueRequest protocol.Digest
}

// VerifyJob checks that a record is of the job asked for, and that its call and
// its targets are what its caller signed.
func (c *Caller) VerifyJob(id string, record protocol.JobRecord) (*Job, error) {
	req, err := protocol.DecodeRequest(record.Request)
	if err != nil {
		return nil, err
	}
	j := &Job{caller: c, targets: record.Names, request: req.Digest()}
	if j.Contents, err = req.Parse(); err != nil {
		return nil, err
	}
	callers, err := trust.Callers(c.provider)
	if err != nil {
		return nil, err
	}
	if err := req.Verify(&j.Contents, callers); err != nil {
		return nil, err
	}
	switch {
	case !strings.HasPrefix(j.Call.ID, strings.ToLower(id)):
		return nil, errors.New("it is of another job")
	case j.Call.Mode != protocol.ModeRun:
		return nil, errors.New("it is of a call that ran nothing")
	case j.Dispatch.Fleet != protocol.FleetDigest(j.targets) || slices.ContainsFunc(j.targets, func(name string) bool { return !protocol.ValidName(name) }):
		return nil, errors.New("its targets are not the ones that were signed")
	}
	if queued, err := protocol.DecodeRequest(record.QueueRequest); err == nil {
		j.queueRequest = queued.Digest()
	}
	return j, nil
}

// Read passes each target's present outcome to see, once. With follow it first
// waits until no target is running or queued, or ctx ends.
func (j *Job) Read(ctx context.Context, follow bool, see func(transport.Result)) error {
	r := jobReader{Job: j, see: see, open: make(map[string]*reply, len(j.targets)), spool: &spool{}}
	defer r.spool.close()
	for _, identity := range j.targets {
		r.open[identity] = &reply{from: protocol.Target{Identity: identity}, call: j.CallDigest, request: j.request}
	}
	var record protocol.JobRecord
	for {
		// The record comes first: a reply that arrives between the two is then
		// read, where the other order would leave its target in neither.
		latest, err := Ask(ctx, j.caller, protocol.OpJobGet, protocol.JobID{ID: j.Call.ID})
		if err == nil {
			record, err = latest, r.readReplies(ctx)
		}
		if follow && ctx.Err() != nil {
			break
		}
		if err != nil {
			return err
		}
		if !follow || r.settled(record) || !retry.Sleep(ctx, followEvery) {
			break
		}
	}
	r.finish(record)
	return nil
}

type jobReader struct {
	*Job
	see    func(transport.Result)
	open   map[string]*reply
	spool  *spool
	cursor uint64
}

func (r *jobReader) readReplies(ctx context.Context) error {
	for len(r.open) > 0 {
		page, err := Ask(ctx, r.caller, protocol.OpJobReplies, protocol.JobRepliesQuery{ID: r.Call.ID, Cursor: r.cursor})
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
			if frame.Answers == r.queueRequest {
				reply.request = r.queueRequest
			}
			sealed := reply.screen(data)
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

// settled reports whether no result is expected any more.
func (r *jobReader) settled(record protocol.JobRecord) bool {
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

// finish reports the targets that have no verified reply. Only a node can say ok.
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
	for _, identity := range r.targets {
		if reply := r.open[identity]; reply != nil && reply.problem != nil {
			r.see(transport.Unanswered(identity, protocol.Silent, fmt.Sprintf("the stored reply was discarded (%v)%s", reply.problem, mayHaveRun)))
		}
	}
}

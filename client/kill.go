package client

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A KillState says what a kill found on one target.
type KillState string

// The states. The first four come with the outcome [OK].
const (
	// KillStopped means that the action was running, and has been stopped.
	KillStopped = KillState(protocol.KillStopped)
	// KillEnded means that the request had ended already, and keeps its outcome.
	KillEnded = KillState(protocol.KillEnded)
	// KillBlocked means that the request is not running, and can no longer start.
	KillBlocked = KillState(protocol.KillBlocked)
	// KillUnsent means that the kill did not get through, but the job's record says that the
	// request was never sent either.
	KillUnsent KillState = "unsent"
	// KillRunning means that the action cannot be stopped, for the reason in the message.
	KillRunning = KillState(protocol.KillRunning)
	// KillUnknown means that the node could not be reached, denied the kill, or is too old for
	// it. The action may be running.
	KillUnknown KillState = "unknown"
)

// KillState returns the state in a result of [Job.Kill] or [Plan.Kill].
func (r Result) KillState() KillState {
	var reply protocol.KillReply
	if json.Unmarshal(r.Data, &reply) != nil || reply.State == "" {
		return KillUnknown
	}
	return KillState(reply.State)
}

func withKillState(r Result, state KillState) Result {
	r.Data, _ = json.Marshal(protocol.KillReply{State: protocol.KillState(state)}) // A string always encodes.
	return r
}

// kill sends a kill to some nodes, all at once and with no job record of its own.
func (c *Client) kill(ctx context.Context, sel Selection, target protocol.Kill, see func(Result)) (Summary, error) {
	sel.Online = new(false)
	req := Request{
		Selection: sel, Agent: protocol.KillAgent, Action: protocol.KillAction, NoRecord: true,
		Timeout: protocol.KillTime + 2*replyTime, kill: &target,
	}
	return c.Call(ctx, req, Observer{Result: func(r Result) {
		if see != nil {
			see(withKillState(r, r.KillState()))
		}
	}})
}

// Kill cancels the job as [Client.Cancel] does, and then sends each target a signed request to
// stop the action. A node obeys the job's own caller, and those whom its kill.policy allows.
//
// It calls see, which may be nil, with one result for each target. That is the result of the kill,
// and is ok if the action is not running there and cannot start; see [Result.KillState]. In the
// job itself, a target that was stopped is failed, with a message that names this caller.
func (j *Job) Kill(ctx context.Context, see func(Result)) (Summary, error) {
	c, start := j.client, time.Now()
	_, err := c.Cancel(ctx, j.ID)
	if protocol.IsRefusal(err, protocol.CodeReadOnly) {
		return Summary{}, err
	}
	if err != nil {
		c.warn("the job was not cancelled on the broker: " + err.Error())
	}
	summary := newSummary(j.ID, len(j.Nodes))
	report := func(r Result) {
		summary.Add(r)
		if see != nil {
			see(r)
		}
	}
	// The record is read afterwards, and only if it can add something, because that can take long.
	open := map[string]Result{}
	target := protocol.Kill{ID: j.ID, Caller: j.Caller, Agent: j.Agent, Action: j.Action}
	_, err = c.kill(ctx, Selection{Collective: j.Collective, Nodes: j.Nodes}, target, func(r Result) {
		if state := r.KillState(); state == KillUnknown || state == KillBlocked {
			open[r.Sender] = r
		} else {
			report(r)
		}
	})
	if err != nil {
		return Summary{}, err
	}
	if len(open) > 0 {
		j.settleByRecord(ctx, open)
	}
	for _, node := range slices.Sorted(maps.Keys(open)) {
		report(open[node])
	}
	summary.sortNotOK()
	summary.Elapsed = time.Since(start)
	return summary, nil
}

// settleByRecord replaces the results of a kill where the job's record shows that the request
// has ended, or was never sent.
func (j *Job) settleByRecord(ctx context.Context, results map[string]Result) {
	mayGoOn := sync.OnceValue(func() bool { return j.mayRunInBackground(ctx) })
	err := j.broker.JobResults(ctx, j.stored, false, func(recorded transport.TargetResult) {
		r, isOpen := results[recorded.Identity]
		var state KillState
		switch {
		case !isOpen, recorded.Outcome == protocol.Silent, recorded.Outcome == protocol.Queued:
			return
		case !recorded.Replied && r.Outcome == OK:
			return // The node's own answer says more than the broker's.
		case !recorded.Replied:
			state, r.Message = KillUnsent, "it was never sent"
		case recorded.Outcome == protocol.OK && r.Outcome != OK && mayGoOn():
			return
		default:
			state, r.Message = KillEnded, "it had ended already"
		}
		r.Outcome, r.Status = OK, 0
		results[recorded.Identity] = withKillState(r, state)
	})
	if err != nil {
		j.client.warn("cannot read the job's outcomes: " + err.Error())
	}
}

// mayRunInBackground reports whether the job's work can go on after an ok reply. It is true
// if the action's schema is not known.
func (j *Job) mayRunInBackground(ctx context.Context) bool {
	if j.Agent == PingAgent && j.Action == PingAction {
		return false
	}
	schemas, _ := j.client.Schemas(ctx, Selection{Collective: j.Collective, Nodes: j.Nodes}, j.Agent)
	for _, schema := range schemas {
		action, err := schema.Action(j.Action)
		if err != nil {
			continue
		}
		given := slices.Concat(j.Sensitive, slices.Collect(maps.Keys(j.Secrets)))
		inputs, _ := withoutCostlyPatterns(action, j.Inputs).Check(j.Inputs, given...)
		// The schemas of release 1.0 do not say that these two return early.
		name := j.Agent + " " + j.Action
		if action.RunsInBackground(inputs) || name == "shell start" || name == "puppet runonce" && !action.Background {
			return true
		}
	}
	return len(schemas) == 0
}

// Kill stops a plan while another goroutine runs it. Nothing more is sent, the job is cancelled,
// and each target that has no reply yet is sent a kill. [Plan.Run] goes on, and receives those
// targets' outcomes. The results that see receives are those of [Job.Kill]. Unlike that, it needs
// no job record.
func (p *Plan) Kill(ctx context.Context, see func(Result)) (Summary, error) {
	c := p.session.client
	nodes := p.inFlight.close()
	if p.started.Load() && c.KeepsJobs() {
		// This withdraws queued requests, and names the caller in the record. A store that is
		// slow or has no such job must not hold the kill up.
		cancelCtx, cancel := context.WithTimeout(ctx, time.Second)
		_, err := c.Cancel(cancelCtx, p.ID)
		cancel()
		if err != nil && p.queues() {
			c.warn("the queued requests may not have been withdrawn: " + err.Error())
		}
	}
	if len(nodes) == 0 {
		return Summary{}, nil
	}
	sel := Selection{
		Collective: p.query.Collective, Nodes: nodes, Broadcast: p.req.Broadcast, DiscoveryTimeout: p.req.DiscoveryTimeout,
	}
	return c.kill(ctx, sel, protocol.Kill{ID: p.ID, Caller: c.Caller(), Agent: p.req.Agent, Action: p.req.Action}, see)
}

// inFlight holds the targets on which a plan's action may be running.
type inFlight struct {
	mu      sync.Mutex
	targets map[string]bool
	closed  bool
}

// add notes targets that are about to be sent to. It fails once the plan has been killed.
func (f *inFlight) add(targets []string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return errors.New("the call was killed")
	}
	if f.targets == nil {
		f.targets = make(map[string]bool, len(targets))
	}
	for _, target := range targets {
		f.targets[target] = true
	}
	return nil
}

// finish takes a target's outcome. A silent target may still be running the action.
func (f *inFlight) finish(result transport.TargetResult) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if result.Outcome != protocol.Silent {
		delete(f.targets, result.Identity)
	}
}

// close makes add fail, and returns the targets.
func (f *inFlight) close() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	return slices.Sorted(maps.Keys(f.targets))
}

package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/config"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
)

// answerKill answers a call that stops another request. It takes no slot, so it also works on a
// node that is at its limit of actions.
func (r *request) answerKill() error {
	if err := r.allowKill(); err != nil {
		return err
	}
	if err := r.auditRequest(); err != nil {
		return err
	}
	state, detail := r.kill()
	head := protocol.ResultHeader{Outcome: protocol.OK}
	switch state {
	case protocol.KillStopped:
		head.Message = "stopped"
	case protocol.KillEnded:
		head.Message = "it had ended already"
	case protocol.KillBlocked:
		head.Message = "it is not running, and can no longer start"
	default:
		head = resultOf(errors.New("cannot be stopped: " + detail))
	}
	data, _ := json.Marshal(protocol.KillReply{State: state}) // A string always encodes.
	r.finish(Answer{ResultHeader: head, Data: data})
	return nil
}

// allowKill lets a caller kill their own request. Anyone else needs a rule in kill.policy, even
// if rpcauthorization is off.
func (r *request) allowKill() error {
	if r.Kill.Caller == r.Caller {
		return nil
	}
	request := r.policyRequest()
	request.Agent, request.Action = r.Kill.Agent, r.Kill.Action
	return r.enforce(r.policies.DecideKill(request))
}

// kill stops the request that r names, or keeps it from starting. For [protocol.KillRunning] it
// also returns the reason.
func (r *request) kill() (state protocol.KillState, reason string) {
	// The kill goes on while the node shuts down, so that its answer is true.
	ctx, cancel := context.WithTimeout(r.node.ctx, protocol.KillTime)
	defer cancel()
	life := max(config.MaxTTL.Get(r.cfg), config.MaxQueue.Get(r.cfg)) + 2*protocol.MaxSkew
	early := earlyKill{Kill: *r.Kill, By: r.Caller, Expires: protocol.At(time.Now().Add(life))}
	active, seen, err := r.node.findOrBlock(early)
	switch {
	case err != nil:
		state, reason = protocol.KillRunning, err.Error()
	case active != nil:
		state, reason = active.kill(ctx, r.Caller)
	case seen:
		state = protocol.KillEnded
	default:
		state = protocol.KillBlocked
		if err := r.node.earlyKills.save(early); err != nil {
			state, reason = protocol.KillRunning, "it could still start after a restart of the daemon: "+err.Error()
		}
	}
	if active != nil && state == protocol.KillRunning {
		return state, reason
	}
	switch err := r.killLeftovers(ctx); {
	case err == nil:
		return protocol.KillStopped, ""
	case !errors.Is(err, agents.ErrNotRunning):
		return protocol.KillRunning, err.Error()
	}
	return state, reason
}

// killLeftovers stops the work that a request left in the background, if its agent can. It
// returns [agents.ErrNotRunning] if there is none.
func (r *request) killLeftovers(ctx context.Context) error {
	target := r.Kill
	if a := r.agentSet.active[target.Agent]; a != nil {
		if killer, ok := a.Agent.(agents.Killer); ok {
			req := &agents.Request{ID: target.ID, Caller: target.Caller, Agent: target.Agent, Action: target.Action}
			code := func(ctx context.Context) (json.RawMessage, error) { return nil, killer.Kill(ctx, req) }
			_, err := r.node.runAgentCode(ctx, protocol.KillTime, func() {}, code)
			if !errors.Is(err, agents.ErrNotRunning) {
				return err
			}
		}
	}
	key := journal.KeyOf(target.Caller, target.ID)
	program, pid, found := runner.FindRunning(processesDir(r.cfg), string(key))
	if !found {
		program, pid, found = r.node.command(key).FindRunning()
	}
	if found {
		return fmt.Errorf("%s (process %d) is still running and was left to finish", program, pid)
	}
	return agents.ErrNotRunning
}

// killInputs returns the request that a kill names, as the inputs of its audit line.
func killInputs(k *protocol.Kill) map[string]json.RawMessage {
	return map[string]json.RawMessage{
		"job": agents.Text(k.ID), "caller": agents.Text(k.Caller),
		"agent": agents.Text(k.Agent), "action": agents.Text(k.Action),
	}
}

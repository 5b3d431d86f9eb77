package protocol

import (
	"errors"
	"time"
)

// KillAgent and KillAction are the names in a call that has a [Kill]. They appear in grants
// and in the audit log. Without a Kill they are ordinary names.
const (
	KillAgent  = "jobs"
	KillAction = "kill"
)

// KillTime is the longest that a node takes to answer a kill.
const KillTime = 18 * time.Second

// A Kill names the request that a call stops. It applies only to a request that has all four
// values, so that a policy's decision on the agent and the action holds for what is stopped.
type Kill struct {
	ID     string `json:"id"`
	Caller string `json:"caller"`
	Agent  string `json:"agent"`
	Action string `json:"action"`
}

// A KillState says what a kill found on a node.
type KillState string

// The states that a node reports. Only KillRunning comes with the outcome "failed".
const (
	KillStopped KillState = "stopped"
	KillEnded   KillState = "ended"
	KillBlocked KillState = "blocked"
	KillRunning KillState = "running"
)

// KillReply is the data of the answer to a kill.
type KillReply struct {
	State KillState `json:"state"`
}

func (k *Kill) validate(c *Call) error {
	switch {
	case c.Agent != KillAgent || c.Action != KillAction || c.Mode != ModeRun:
		// Otherwise a key that was granted one action could kill.
		return errors.New("only a run of " + KillAgent + " " + KillAction + " may name a request to kill")
	case !ValidID(k.ID) || !ValidCaller(k.Caller) || !ValidName(k.Agent) || !ValidAction(k.Agent, k.Action):
		return errors.New("the kill does not name a request")
	}
	return nil
}

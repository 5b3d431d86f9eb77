package protocol

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"example.org/muster/internal/pki"
	"example.org/muster/security"
)

// runPrefix starts the item of Grant.Actions that names a run. The item has no space, so it
// grants no action, and a node of release 1.0 accepts it where it would refuse a new field.
const runPrefix = "run="

// RunGrant returns the item of Grant.Actions that makes a grant's calls part of a run, and lets
// its key sign that run's entries.
func RunGrant(id string) string { return runPrefix + id }

// Run returns the id of the run that the grant is for, or "".
func (g *Grant) Run() string {
	for _, item := range g.Actions {
		if id, ok := strings.CutPrefix(item, runPrefix); ok && ValidID(id) {
			return id
		}
	}
	return ""
}

// Run returns the id of the run that the request is part of, or "". It verifies nothing.
func (r Request) Run() string {
	var grant Grant
	if len(r.Grant.Payload) == 0 || json.Unmarshal(r.Grant.Payload, &grant) != nil {
		return ""
	}
	return grant.Run()
}

// RunEntryVersion is the version of a [RunEntry]'s format.
const RunEntryVersion = 1

// A RunEntry is one part of a run's record. Each names the one before it, so a broker can
// withhold the latest entries, but cannot change, drop or reorder any other.
type RunEntry struct {
	Version int    `json:"version"`
	Run     string `json:"run"`
	// Previous is the digest of the previous entry's envelope. It is zero in the first entry.
	Previous Digest `json:"previous,omitzero"`
	At       Millis `json:"at"`
	// Start is set in the first entry of each attempt.
	Start  *RunStart  `json:"start,omitempty"`
	Events []RunEvent `json:"events,omitempty"`
}

// A RunStart says what an attempt runs.
type RunStart struct {
	// Attempt is the id that the attempt's calls carry.
	Attempt  string `json:"attempt"`
	Playbook string `json:"playbook"`
	// Path is the playbook's file as it was typed, and AbsolutePath is where that was.
	Path         string `json:"path"`
	AbsolutePath string `json:"absolute_path"`
	// Files has the digests of the playbook and of the files that it includes.
	Files map[string]string `json:"files"`
	// Inputs holds the inputs as they were typed. Sensitive names those that are left out.
	Inputs    map[string]string `json:"inputs,omitempty"`
	Sensitive []string          `json:"sensitive,omitempty"`
	Lock      string            `json:"lock,omitempty"`
	// Reason is the reason that the attempt's calls give.
	Reason string `json:"reason,omitempty"`
	// Flags holds the command's other settings, in a form of its own.
	Flags json.RawMessage `json:"flags,omitempty"`
}

// A RunEventKind says what a [RunEvent] records.
type RunEventKind string

// The kinds of event.
const (
	// RunSelected has the nodes that a selection chose.
	RunSelected RunEventKind = "selected"
	// RunConfirmed has nodes that confirmed a selection's filter.
	RunConfirmed RunEventKind = "confirmed"
	// RunLimited has the nodes that a step's limit kept.
	RunLimited RunEventKind = "limited"
	// RunResult gives nodes an outcome in a step. It replaces any that they had at that place.
	RunResult RunEventKind = "result"
	// RunSlept says that a step has slept for its whole time.
	RunSlept RunEventKind = "slept"
	// RunBatchBegan has the nodes that begin a group's steps.
	RunBatchBegan RunEventKind = "batch_began"
	// RunBatchEnded follows a batch's clean-up steps, and has the nodes that finished the group.
	RunBatchEnded RunEventKind = "batch_ended"
	// RunSound has the nodes of a batch that need no rescue, because they are through the group's
	// steps or through its rescue.
	RunSound RunEventKind = "sound"
	// RunRescued has the nodes on which the playbook's own rescue steps are about to run.
	RunRescued RunEventKind = "rescued"
	// RunShipped has in its message the digest of what a file step is about to send.
	RunShipped RunEventKind = "shipped"
	// RunReopened has nodes that must do a step again, because a file that they got has changed.
	RunReopened RunEventKind = "reopened"
	// RunEnded ends an attempt. Its message, if any, says why the attempt stopped short.
	RunEnded RunEventKind = "ended"
)

// LocalAction is the action in the result of a step that runs on the operator's machine.
const LocalAction = "local"

// A RunEvent is something that happened in a run.
type RunEvent struct {
	Kind RunEventKind `json:"kind"`
	RunPlace
	Nodes []string `json:"nodes,omitempty"`
	// Name and Action describe the step of a result to a person.
	Name    string  `json:"name,omitempty"`
	Action  string  `json:"action,omitempty"`
	Outcome Outcome `json:"outcome,omitempty"`
	// Excused is true if a result that is not ok leaves nothing to do, as when a node does not
	// meet the step's condition.
	Excused bool   `json:"excused,omitempty"`
	Message string `json:"message,omitempty"`
	// Reply is the data of a result that later steps read.
	Reply json.RawMessage `json:"reply,omitempty"`
}

// SignRunEntry returns an entry's envelope, signed by the delegated key.
func (del *Delegate) SignRunEntry(e RunEntry) ([]byte, error) {
	e.Version = RunEntryVersion
	payload, err := marshal(e)
	if err != nil {
		return nil, err
	}
	grant, signature := del.signed, ed25519.Sign(del.key, domainRunEntry.message(payload))
	return encodeEnvelope(kindRunEntry, grant.Payload, grant.Credential, grant.Value, payload, signature), nil
}

// OpenRunEntry verifies an envelope, and returns its entry and the caller who signed it. callers
// returns the verifier for a grant that was issued at a time.
func OpenRunEntry(envelope []byte, callers func(issued Millis) security.Verifier) (RunEntry, string, error) {
	var signed Signed
	var payload, signature []byte
	var grant Grant
	err := decodeEnvelope(envelope, kindRunEntry, &signed.Payload, &signed.Credential, &signed.Value, &payload, &signature)
	if err == nil {
		err = decodeStrict("grant", signed.Payload, &grant)
	}
	if err == nil {
		err = callers(grant.Issued).Verify(grant.Caller, domainGrant.message(signed.Payload), signed.Signature)
	}
	if err != nil {
		return RunEntry{}, "", err
	}
	if pki.Verify(grant.Key, domainRunEntry.message(payload), signature) != nil {
		return RunEntry{}, "", errors.New("an entry is not the one that was signed")
	}
	var e RunEntry
	err = json.Unmarshal(payload, &e)
	switch {
	case e.Version > RunEntryVersion:
		err = fmt.Errorf("it has version %d, which needs a later release of mco", e.Version)
	case err == nil && (e.Run == "" || e.Run != grant.Run()):
		err = errors.New("an entry was signed with the key of another run")
	}
	if err != nil {
		return RunEntry{}, "", err
	}
	return e, grant.Caller, nil
}

// IsSettled reports whether e is a result that leaves nothing to do. e may be nil.
func (e *RunEvent) IsSettled() bool { return e != nil && (e.Outcome == OK || e.Excused) }

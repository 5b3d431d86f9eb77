package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/muster/agents"
)

// A ProposalBody says what a proposal would run. Approvers read it, and nodes never get it, so a new
// field needs no [Feature].
type ProposalBody struct {
	Calls []ProposedCall `json:"calls"`
	// Lock names a lock that the client takes before it runs the calls.
	Lock     string            `json:"lock,omitempty"`
	Playbook *ProposedPlaybook `json:"playbook,omitempty"`
}

// A ProposedPlaybook identifies the playbook whose steps make a proposal's calls. Only the client that
// runs it compares these fields; nodes compare the calls.
type ProposedPlaybook struct {
	// Path is the playbook's file as it was typed. Digest covers its text, and that of its includes
	// and templates.
	Path   string `json:"path"`
	Digest string `json:"digest"`
	// Shipped has a digest of what each file step sends, by the step's key.
	Shipped map[string]string `json:"shipped,omitempty"`
	// Inputs holds the playbook's inputs as they were typed.
	Inputs map[string]string `json:"inputs,omitempty"`
	// Nodes, unless empty, holds the nodes to which the run is narrowed.
	Nodes []string `json:"nodes,omitempty"`
	// Online is the run's --online.
	Online *bool `json:"online,omitempty"`
}

// A ProposedCall is one exact call, and the nodes that may each run it once.
type ProposedCall struct {
	// Step is the key of the playbook's step that makes the call.
	Step   string        `json:"step,omitempty"`
	Agent  string        `json:"agent"`
	Action string        `json:"action"`
	Inputs agents.Inputs `json:"inputs,omitempty"`
	// Private and PrivateNames stand for the sensitive inputs; see [ProposedCall.SetPrivate].
	Private      Digest            `json:"private,omitzero"`
	PrivateNames []string          `json:"private_names,omitempty"`
	Secrets      map[string]string `json:"secrets,omitempty"`
	Attachment   *Attachment       `json:"attachment,omitempty"`
	// Nodes holds identities, which [SignProposal] sorts.
	Nodes []string `json:"nodes"`
	// Limits are kept by the client that runs the call. Nodes cannot enforce them.
	Limits ProposalLimits `json:"limits,omitzero"`
}

// ProposalLimits say how a proposed call is rolled out.
type ProposalLimits struct {
	// Batch and MaxFailures are "N" or "N%".
	Batch       string        `json:"batch,omitempty"`
	BatchBy     string        `json:"batch_by,omitempty"`
	BatchSleep  time.Duration `json:"batch_sleep_ns,omitempty"`
	Canary      int           `json:"canary,omitempty"`
	Concurrency int           `json:"concurrency,omitempty"`
	MaxFailures string        `json:"max_failures,omitempty"`
	Timeout     time.Duration `json:"timeout_ns,omitempty"`
}

// SetPrivate records the digest of the call's sensitive inputs. The call can run only with the same
// inputs and the returned salt. The salt must stay with the proposer, because whoever has it can
// test guesses against the digest.
func (c *ProposedCall) SetPrivate(sensitive agents.Inputs) (salt string, err error) {
	if len(sensitive) == 0 {
		return "", nil
	}
	salt = NewID()
	encoded, err := marshal(Private{Salt: salt, Inputs: sensitive})
	c.Private, c.PrivateNames = Sum(encoded), slices.Sorted(maps.Keys(sensitive))
	return salt, err
}

func decodeProposalBody(data []byte) (body ProposalBody, err error) {
	if err := decodeStrict("proposal", data, &body); err != nil {
		return body, err
	}
	if len(body.Calls) == 0 {
		return body, errors.New("the proposal has no call")
	}
	for i := range body.Calls {
		if err := body.Calls[i].validate(); err != nil {
			return body, fmt.Errorf("call %d of the proposal: %w", i+1, err)
		}
	}
	return body, nil
}

func (c *ProposedCall) validate() error {
	switch {
	case !ValidName(c.Agent) || !ValidAction(c.Agent, c.Action):
		return errors.New("it has no valid agent or action")
	case len(c.Nodes) == 0:
		return errors.New("it names no node")
	case (c.Private == Digest{}) != (len(c.PrivateNames) == 0):
		return errors.New("its sensitive inputs need both their names and their digest")
	}
	for i, name := range c.Nodes {
		if !ValidName(name) {
			return fmt.Errorf("%.80q is not a node's name", name)
		}
		if i > 0 && name <= c.Nodes[i-1] {
			return errors.New("its nodes are repeated or out of order")
		}
	}
	for _, name := range c.PrivateNames {
		if _, shown := c.Inputs[name]; shown {
			return fmt.Errorf("the input %.80q is both shown and sensitive", name)
		}
	}
	return nil
}

func (b *ProposalBody) tree() Tree {
	leaves := make([]Digest, len(b.Calls))
	for i := range b.Calls {
		leaves[i] = b.Calls[i].leaf(i, NewIdentityTree(b.Calls[i].Nodes).Root())
	}
	return treeOf(leaves)
}

// leaf hashes all that a node compares: the call's position, the root of its nodes, and its content.
// Its first byte differs from that of a target's leaf and of a parent.
func (c *ProposedCall) leaf(index int, nodes Digest) Digest {
	var inputs, privateNames, secrets, attachment []byte
	for _, name := range slices.Sorted(maps.Keys(c.Inputs)) {
		inputs = appendFields(inputs, []byte(name), c.Inputs[name])
	}
	for _, name := range c.PrivateNames {
		privateNames = appendFields(privateNames, []byte(name))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Secrets)) {
		secrets = appendFields(secrets, []byte(name), []byte(c.Secrets[name]))
	}
	if a := c.Attachment; a != nil {
		attachment = binary.BigEndian.AppendUint64(slices.Clone(a.Digest[:]), uint64(a.Size))
	}
	position := binary.BigEndian.AppendUint64(nil, uint64(index))
	return Sum(appendFields([]byte{3}, position, nodes[:], []byte(c.Agent), []byte(c.Action),
		inputs, c.Private[:], privateNames, secrets, attachment))
}

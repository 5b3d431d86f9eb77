package client

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/filetree"
	"example.org/muster/internal/wire/protocol"
)

// PingAgent and PingAction name the action that `mco ping` calls. Every node answers it
// for any verified caller, whatever its policies say.
const (
	PingAgent  = protocol.PingAgent
	PingAction = protocol.PingAction
)

// A Selection describes a set of nodes. The zero value selects every node of the main
// collective, but not for an action that can change things; see All.
type Selection struct {
	Collective string
	// Filter selects nodes. A plain name among its Identities that the roster lacks counts as
	// down, even under Online.
	Filter filter.Spec
	// All lets an action that can change things go to every node, when there is no Filter and
	// Nodes is nil. Without it, such a request fails with [ErrNoFilter].
	All bool
	// Nodes, if not nil, restricts the selection to these names, and the filter narrows it
	// further. A name that the roster lacks counts as down. An empty list selects no node.
	Nodes []string
	// Online leaves down nodes out. If nil, default_online decides.
	Online *bool
	// Broadcast discovers nodes by asking them instead of the roster. It waits for
	// DiscoveryTimeout, which defaults to discovery_timeout.
	Broadcast        bool
	DiscoveryTimeout time.Duration
}

// A Request is one action to run on some nodes.
type Request struct {
	Selection
	Agent, Action string
	// Inputs are JSON values, or text made by [agents.Text]. Each node converts
	// text by the type that its own schema declares.
	Inputs agents.Inputs
	// Secrets maps inputs to references that each node resolves for itself:
	// "sdb://PROFILE/KEY", or "data://KEY" for one kept in the node's data.
	Secrets    map[string]string
	Attachment *Attachment
	// Reason says why the call is made, in at most [MaxReason] bytes. It is signed, goes into the job
	// record and each node's audit log, and a policy can require it. See also [Client.SetReason].
	Reason string

	// Timeout limits the wait for each target. The default is the action's own limit plus 2 s.
	Timeout time.Duration
	// TTL is how long a request that was sent stays valid; by default, ttl.
	TTL time.Duration

	Rollout Rollout
	// DryRun makes each node check the filter, its policy and the inputs, and run nothing.
	DryRun bool
	// Detach makes the call return once the broker has stored the request. The results collect in the job's
	// record. It cannot be combined with batches, which need a client to send them.
	Detach bool
	// Queue, if not zero, is how long the broker keeps the request for targets that are down.
	Queue time.Duration
	// NoRecord keeps no job record of a read-only action, such as a poll.
	NoRecord bool

	bundle *Bundle          // See [Bundle.Push].
	kill   *protocol.Kill   // Set when the request stops another.
	run    protocol.RunCall // See [RunRecorder.Mark].
	// recorder is that of the request's run, and closes its job.
	recorder *RunRecorder
	// awaitLock, if set, waits for a lock that is being taken while the targets are selected.
	awaitLock func() error
	// preselection may spare the question about the targets; see [Preselection.Offer].
	preselection *Preselection
	// confirmation is true for a call that confirms a push. The push's job records its outcome.
	confirmation bool
	// approved is set when the request is a call of a proposal. It supplies the reason, and decides
	// which inputs are sensitive. The action, inputs, secrets and attachment must be the proposed ones.
	approved *protocol.ApprovedCall
	// proposal, if set, is told of the request's job.
	proposal *Proposal
	step     string // See [Request.ForStep].
	// probe marks a dry run or a read that the client makes for itself. It is sent even if the schemas refuse its
	// inputs, and does not count for [Client.Sent].
	probe bool
	// binary sets [protocol.Call.Binary].
	binary bool
}

// An Attachment is a file that is sent with a request. It is uploaded once, and each node
// fetches it from the broker.
type Attachment struct {
	// Content is read twice: for its digest, then to upload it.
	Content io.ReaderAt
	Size    int64
	// Begin, if set, is called with the number of bytes to upload. For a tree that can be less
	// than Size.
	Begin func(size int64)
	// Progress, if set, is called with the number of bytes that the broker has.
	Progress func(uploaded int64)

	stored *protocol.Attachment // Set when a job is retried; there is then no Content.
	tree   *filetree.Source     // Set if files that the targets have may be left out.
}

// A Rollout says how many targets are called, and in what steps. The zero value
// calls all at once, unless default_batch_size is set. Targets go in the order
// of their identities.
type Rollout struct {
	// Limit keeps at most this many of the matching nodes, connected ones first. A percentage
	// is rounded down, to at least one. The other nodes are not targets.
	Limit Amount
	// LimitSeed, if set, picks the nodes for Limit at random, and the same seed picks the same
	// nodes. With rpclimitmethod = random and no seed, the pick differs each time.
	LimitSeed *int64

	// Canary is how many targets go first, alone. Unless all of them are ok, nothing more is
	// sent.
	Canary int
	// BatchBy names a fact: the targets that share a value go together, in the
	// order of the values.
	BatchBy string
	// Batch is the most targets in a batch. A percentage is rounded up. A batch starts when
	// every target of the one before has its outcome.
	Batch Amount
	// BatchSleep is the pause between batches; if nil, default_batch_sleep_time.
	BatchSleep *time.Duration
	// Concurrency, if not zero, is the most targets that run at once.
	Concurrency int

	// MaxFailures stops the rollout once more targets than that have failed, been denied or
	// stayed silent. A percentage is of the connected targets, rounded down, so Percent(100)
	// never stops. If it is unset, an action that can change things stops at the first failure,
	// and a read-only one goes on. A request that sets it must have steps, or a Queue.
	MaxFailures Amount
}

func (r *Request) isPing() bool { return r.Agent == PingAgent && r.Action == PingAction }

// needsNoAgent reports whether the daemon itself answers the request.
func (r *Request) needsNoAgent() bool { return r.isPing() || r.kill != nil }

// normalize fills in a request's defaults, and refuses a request that is invalid for any
// fleet.
func (c *Client) normalize(req *Request) error {
	for _, name := range []string{req.Agent, req.Action} {
		if !protocol.ValidAction(req.Agent, name) {
			return fmt.Errorf("%.80q is not the name of an agent or an action", name)
		}
	}
	for _, input := range slices.Sorted(maps.Keys(req.Secrets)) {
		ref := req.Secrets[input]
		if strings.HasPrefix(ref, protocol.DataScheme) {
			continue
		}
		if _, err := secrets.ParseRef(ref); err != nil {
			return fmt.Errorf("the secret for %q: %w", input, err)
		}
	}
	if err := c.settleReason(req); err != nil {
		return err
	}
	req.TTL = c.duration(req.TTL, config.TTL)
	r := &req.Rollout
	switch {
	case min(req.Timeout, req.TTL, req.Queue, req.DiscoveryTimeout) < 0 || r.BatchSleep != nil && *r.BatchSleep < 0:
		return errors.New("a time cannot be negative")
	case r.Canary < 0 || r.Concurrency < 0 || !r.Limit.valid() || !r.Batch.valid() || !r.MaxFailures.valid():
		return errors.New("a rollout's numbers cannot be negative, nor its percentages above 100")
	case r.Limit.set && r.Limit.n == 0:
		return errors.New("a limit of 0 leaves no target")
	case req.NoRecord && (req.Detach || req.Queue > 0):
		return errors.New("a detached or queued call needs its job record")
	}
	c.applyDefaultBatch(req)
	if r.BatchSleep == nil {
		r.BatchSleep = new(config.DefaultBatchSleepTime.Get(c.cfg))
	}
	return c.checkSteps(req)
}

package client

import (
	"io"
	"time"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/wire/protocol"
)

// The action behind `mco ping`. Every node answers it for any verified caller,
// whatever its policies say.
const (
	PingAgent  = protocol.PingAgent
	PingAction = protocol.PingAction
)

// A Selection says which nodes are meant. The zero value means every node of
// the main collective.
type Selection struct {
	Collective string
	Filter     filter.Spec
	// Nodes, unless nil, are the only nodes meant, and the filter narrows them.
	// A name that the roster lacks is down. An empty list means no node.
	Nodes []string
	// Online leaves down nodes out. If nil, default_online decides.
	Online *bool
	// Broadcast asks the nodes who matches instead of the roster, and listens
	// for DiscoveryTimeout (by default, discovery_timeout).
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

	// Timeout bounds the wait for each target. The default is the action's own
	// limit and 2 s.
	Timeout time.Duration
	// TTL is how long a request that was sent stays valid; by default, ttl.
	TTL time.Duration

	Rollout Rollout
	// DryRun has each node check its filter, policy and inputs, and stop there.
	DryRun bool
	// Detach returns once the request is sent; the results collect in the job's
	// record. It cannot go with batches, which need a client to send them.
	Detach bool
	// Queue, if not zero, is for how long the broker keeps the request for
	// targets that are down.
	Queue time.Duration
	// NoRecord keeps no job record of a read-only action, such as a poll.
	NoRecord bool
}

// An Attachment is a file that travels beside a request. It is uploaded once,
// and each node fetches it from the broker.
type Attachment struct {
	// Content is read twice: for its digest, then to upload it.
	Content io.ReaderAt
	Size    int64
	// Progress, if set, is told how many bytes the broker has.
	Progress func(uploaded int64)

	stored *protocol.Attachment // Of a retried job, which has no content.
}

// A Rollout says how many targets are called, and in what steps. The zero value
// calls all at once, unless default_batch_size is set. Targets go in the order
// of their identities.
type Rollout struct {
	// Limit keeps only so many of the matching nodes, connected ones first. A
	// percentage is rounded down, to at least one. The others are not targets.
	Limit Amount
	// LimitSeed, if set, picks them at random, repeatably. So does
	// rpclimitmethod = random, but differently each time.
	LimitSeed *int64

	// Canary targets go first, alone. Unless all are ok, nothing more is sent.
	Canary int
	// BatchBy names a fact: the targets that share a value go together, in the
	// order of the values.
	BatchBy string
	// Batch is the most targets in a batch. A percentage is rounded up. A batch
	// starts when all of the one before have their outcomes.
	Batch Amount
	// BatchSleep is the pause between batches; if nil, default_batch_sleep_time.
	BatchSleep *time.Duration
	// Concurrency, if not zero, is the most targets that run at once.
	Concurrency int

	// MaxFailures, if set, stops the rollout once more targets than that have
	// failed, been denied or stayed silent. A percentage is of the connected
	// targets, rounded down.
	MaxFailures Amount
}

package protocol

// FindingsInput is the optional input of a ping that asks a node what is wrong with it.
// A node of an earlier release ignores it, and answers without [Pong.Findings].
const FindingsInput = "findings"

// MaxFindings bounds the findings in a Pong.
const MaxFindings = 20

// A Pong is the data of the answer to a ping.
type Pong struct {
	// Time is the node's time, in Unix seconds.
	Time int64 `json:"pong"`
	// Findings is nil unless the node was asked for them, and empty if all is well.
	Findings []Finding `json:"findings,omitzero"`
}

// A FindingKind says what is wrong with a node.
type FindingKind string

// The kinds of finding.
const (
	BrokenPolicy    FindingKind = "broken_policy"
	RefusedReload   FindingKind = "refused_reload"
	AwaitingRestart FindingKind = "awaiting_restart"
	BrokenFacts     FindingKind = "broken_facts"
	OpenPolicy      FindingKind = "open_policy"
)

// A Finding is one thing that a node knows to be wrong with itself.
type Finding struct {
	Kind FindingKind `json:"kind"`
	// Detail may be withheld from the caller.
	Detail string `json:"detail,omitempty"`
}

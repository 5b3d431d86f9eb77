package protocol

import "encoding/json"

// OpFacts reads nodes' last known facts from the roster. A broker of release 1.0 does not know it.
const OpFacts Op[FactsQuery, FactsPage] = "facts"

// Limits on a FactsQuery, and on its answer.
const (
	// MaxFactsNames is the most nodes that one page holds.
	MaxFactsNames = 5000
	// MaxFactPaths is the most facts that can be named.
	MaxFactPaths = 256
	// FactsPageSize is the size in bytes at which a page ends. Its last node may exceed it.
	FactsPageSize = 4 << 20
)

// A FactsQuery asks for the facts of some nodes.
type FactsQuery struct {
	Names []string `json:"names"`
	// Paths names the facts. All asks for every fact instead.
	Paths   []string `json:"paths,omitempty"`
	All     bool     `json:"all,omitempty"`
	Classes bool     `json:"classes,omitempty"`
}

// A FactsPage answers a FactsQuery.
type FactsPage struct {
	// Withheld is true, and Nodes is empty, unless the caller is an administrator or an auditor.
	Withheld bool `json:"withheld,omitempty"`
	// Nodes has an entry for each of the first names, in their order, and for at least one. The
	// caller asks again for the rest.
	Nodes []NodeFacts `json:"nodes,omitempty"`
}

// NodeFacts is what the roster knows of one node.
type NodeFacts struct {
	// Facts is a JSON object: every fact, or the value of each path that has one. It stays
	// encoded, so that facts which exceed the decoder's limits affect only their own node.
	Facts   json.RawMessage `json:"facts,omitempty"`
	Classes []string        `json:"classes,omitempty"`
	// Problem says why there are no facts.
	Problem string `json:"problem,omitempty"`
}

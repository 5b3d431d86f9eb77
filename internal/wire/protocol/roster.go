package protocol

import (
	"encoding/json"

	"example.org/muster/facts"
	"example.org/muster/filter"
)

// The roster's questions.
const (
	// OpHello registers a node, when it connects and after each change. The node is
	// online from the first Welcome that needs nothing until that connection closes.
	OpHello Op[Hello, Welcome] = "hello"
	// OpSelect answers a filter.
	OpSelect Op[Query, RosterAnswer] = "select"
	// OpPresence says who is connected.
	OpPresence Op[PresenceQuery, Presence] = "presence"
	// OpForget removes down nodes. It is for administrators.
	OpForget Op[Forget, Forgotten] = "forget"
)

// MaxHello bounds an encoded Hello.
const MaxHello = 24 << 20

// A Registration is what a node declares about itself.
type Registration struct {
	Version     string    `json:"version"`
	Collectives []string  `json:"collectives"`
	Facts       facts.Set `json:"facts"`
	Classes     []string  `json:"classes,omitempty"`
	// Agents maps each active agent to the digest of its schema's JSON.
	Agents map[string]Digest `json:"agents"`
	// Inactive maps each agent that cannot work there to the reason.
	Inactive map[string]string `json:"inactive,omitempty"`
	// Functions maps each data function to its fields, which are null if they
	// depend on the argument.
	Functions map[string][]string `json:"functions,omitempty"`
	Ephemeral bool                `json:"ephemeral,omitempty"`
	// Features and AgeLimits are left out for a broker that does not keep them; see [Welcome].
	Features  []Feature `json:"features,omitempty"`
	AgeLimits AgeLimits `json:"age_limits,omitzero"`
	// Bundle is left out for the same brokers.
	Bundle BundleStatus `json:"bundle,omitzero"`
}

// MaxInstances bounds Hello.Instances.
const MaxInstances = 8

// A Hello registers a node. It starts with the digest alone, and is repeated
// with whatever the Welcome needs, so that a fleet reconnects without sending
// its facts again.
type Hello struct {
	Instance string `json:"instance"`
	// Instances holds the latest starts of this daemon, oldest first and ending with this
	// one. They all used one journal, so a request that one of them may have received is safe
	// to give to a later one. There are at most MaxInstances.
	Instances []string `json:"instances,omitempty"`
	// Connection is the client id that the server gave this connection.
	Connection uint64 `json:"connection"`
	// Digest is that of the exact bytes of Registration.
	Digest       Digest            `json:"digest"`
	Registration json.RawMessage   `json:"registration,omitempty"`
	Schemas      []json.RawMessage `json:"schemas,omitempty"`
}

// A Welcome answers a Hello. It says what the broker still needs.
type Welcome struct {
	NeedRegistration bool     `json:"need_registration,omitempty"`
	NeedSchemas      []Digest `json:"need_schemas,omitempty"`
	// KeepsFeatures is true if the broker stores Registration.Features and AgeLimits. A
	// broker that predates them would drop them but store the digest that covers them.
	// After its upgrade, it would then never ask for them.
	KeepsFeatures bool `json:"keeps_features,omitempty"`
}

// Done reports whether the node is registered.
func (w Welcome) Done() bool { return !w.NeedRegistration && len(w.NeedSchemas) == 0 }

// A Query selects nodes.
type Query struct {
	// Collective is empty to look in all.
	Collective string      `json:"collective,omitempty"`
	Filter     filter.Spec `json:"filter,omitzero"`
	// Names, if any, are the only nodes considered. A name that the roster
	// lacks, or has only in another collective, comes back as Unknown, unless
	// the filter's identities rule it out.
	Names []string `json:"names,omitempty"`
	// Agent, without Names, selects only nodes that have it.
	Agent string `json:"agent,omitempty"`
	// Describe asks for the distinct schemas of Agent on the selected nodes,
	// or of all their agents if Agent is empty. With Action, each schema holds
	// only that action, unless it has no such action.
	Describe bool   `json:"describe,omitempty"`
	Action   string `json:"action,omitempty"`
	// GroupBy names a fact; see Entry.Group.
	GroupBy string `json:"group_by,omitempty"`
	// Detail asks for Entry.Detail.
	Detail bool `json:"detail,omitempty"`
}

// A RosterAnswer answers a Query. The broker refuses a filter that calls a data
// function, or reads a field, that no node has.
type RosterAnswer struct {
	// Nodes is sorted by identity.
	Nodes   []Entry           `json:"nodes"`
	Schemas []json.RawMessage `json:"schemas,omitempty"`
	// Capabilities holds the distinct values that the entries refer to.
	Capabilities []Capabilities `json:"capabilities,omitempty"`
	// Epoch is as in Presence.
	Epoch string `json:"epoch"`
	// Returned is as in Presence.
	Returned uint64 `json:"returned,omitempty"`
	// Lacking counts the nodes that matched but for Query.Agent, by the reason
	// for which it is inactive there, or "" if they do not have it at all. It
	// holds at most ten reasons.
	Lacking map[string]int `json:"lacking,omitempty"`
	// Agents lists the agents of those nodes, if no node was selected.
	Agents []string `json:"agents,omitempty"`
	// Explanation says which term emptied the selection, if no node was selected.
	Explanation string `json:"explanation,omitempty"`
	// Typos describes the unknown names and the negated tests that look misspelt.
	Typos []string `json:"typos,omitempty"`
	// OrdersVersions is true if the broker orders versions as a node with
	// [VersionOrder] does.
	OrdersVersions bool `json:"orders_versions,omitempty"`
}

// An Entry is one selected node.
type Entry struct {
	Identity string `json:"id"`
	// Instance is the id of the instance that registered last. It is empty if the node
	// is down.
	Instance string `json:"in,omitempty"`
	// Capabilities is a position in RosterAnswer.Capabilities, counted from 1. Read it
	// through [RosterAnswer.CapabilitiesOf].
	Capabilities int `json:"caps,omitempty"`
	// Clones counts the further live instances with this identity.
	Clones  int  `json:"clones,omitempty"`
	Unknown bool `json:"unknown,omitempty"`
	// Awaited is true for a down node that is expected to reconnect soon: this broker
	// has just started, or the node's own broker was just lost. It holds until no other
	// such node has returned for 10 s. It is also true for a connected node whose registration
	// or schema this broker has yet to fetch from another.
	Awaited bool `json:"awaited,omitempty"`
	// Undecided means that only the node can tell whether it matches.
	Undecided bool `json:"undecided,omitempty"`
	// Misorders means that the node lacks [VersionOrder], and could get this filter wrong.
	Misorders bool `json:"misorders,omitempty"`
	// Group ranks the node's value of Query.GroupBy among the selected nodes'
	// values. Nodes without the fact come last.
	Group int `json:"group,omitempty"`
	// Since is when a down node was last seen, if that is known. With Detail
	// it is also given for a connected one, as the time when it connected.
	Since  Millis  `json:"since,omitempty"`
	Detail *Detail `json:"detail,omitempty"`
}

// Detail is more about a node, for listings.
type Detail struct {
	Version     string   `json:"version"`
	Collectives []string `json:"collectives"`
	Agents      []string `json:"agents"`
	// Addresses has the remote address of each live connection.
	Addresses []string `json:"addresses,omitempty"`
	Broker    string   `json:"broker,omitempty"`
	// Bundle is as the node last declared it.
	Bundle BundleStatus `json:"bundle,omitzero"`
}

// A PresenceQuery may have no names, to learn the epoch alone.
type PresenceQuery struct {
	Names []string `json:"names,omitempty"`
	// Since is an earlier epoch, and asks for Presence.Reconnected.
	Since string `json:"since,omitempty"`
}

// Presence answers a PresenceQuery.
type Presence struct {
	// Epoch changes whenever a node connects, disconnects or stops being awaited, or
	// a route to another broker is replaced. It differs between brokers and between
	// their starts.
	Epoch string `json:"epoch"`
	// Instances lists the live instances of each named node that has any. The one
	// that registered last comes last.
	Instances map[string][]string `json:"instances,omitempty"`
	// Awaited lists the named nodes that are down, and for which Entry.Awaited holds.
	Awaited []string `json:"awaited,omitempty"`
	// Reconnected lists the named nodes whose connection, or whose broker's route to
	// this one, is newer than PresenceQuery.Since. Messages to or from them may have
	// been lost. If that epoch is not this broker's, it lists all that are connected.
	Reconnected []string `json:"reconnected,omitempty"`
	// Returned counts the awaited nodes that have come back, named or not. While it
	// grows, the fleet is still returning.
	Returned uint64 `json:"returned,omitempty"`
}

// Forget names the nodes to forget.
type Forget struct {
	Names []string `json:"names"`
}

// Forgotten says what became of each name.
type Forgotten struct {
	Forgotten []string `json:"forgotten,omitempty"`
	Connected []string `json:"connected,omitempty"`
	Unknown   []string `json:"unknown,omitempty"`
}

package protocol

import "slices"

// OpHealth asks how a broker is doing. Nodes and callers may both ask it.
const OpHealth Op[struct{}, Health] = "health"

// Health is a broker's report on itself.
type Health struct {
	Clock Millis `json:"clock"`
	// Store says why the store cannot be used, or is empty.
	Store string `json:"store,omitempty"`
	// Brokers counts those that this one can reach, and Members those that are
	// configured. Both include this one.
	Brokers int `json:"brokers"`
	Members int `json:"members"`
}

// OpPeers asks a broker which members of its cluster it hears from. Nodes and callers ask it
// when their own broker has gone silent.
const OpPeers Op[None, Peers] = "peers"

// Peers answers [OpPeers].
type Peers struct {
	// Servers holds the server ids of the brokers in touch, the answering one included.
	Servers []string `json:"servers"`
	// Members counts the brokers that are configured.
	Members int `json:"members"`
}

// HasLost reports whether a majority of a cluster is in touch without the given server. A broker
// that is cut off, or has just started, also hears from nobody, and that says nothing of the server.
func (p Peers) HasLost(server string) bool {
	return p.Members > 1 && len(p.Servers) > p.Members/2 && !slices.Contains(p.Servers, server)
}

package protocol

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

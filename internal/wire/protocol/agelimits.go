package protocol

import (
	"fmt"
	"time"
)

// AgeLimits are the greatest ages at which a node accepts a request, as the node declared them.
type AgeLimits struct {
	// Declared is false for a node of an earlier release, or one behind such a broker.
	Declared bool `json:"declared,omitempty"`
	// MaxTTL and MaxQueue are the node's settings of those names.
	MaxTTL   time.Duration `json:"max_ttl_ns,omitempty"`
	MaxQueue time.Duration `json:"max_queue_ns,omitempty"`
}

// undeclaredMaxQueue is the default max_queue of the nodes that do not declare theirs.
const undeclaredMaxQueue = 7 * 24 * time.Hour

// QueueDeadline returns when a node stops accepting a queued request that was signed for the time
// from issued to expires. The text says so to a person, and starts with "until".
func (l AgeLimits) QueueDeadline(issued, expires time.Time) (deadline time.Time, text string) {
	life := expires.Sub(issued)
	switch {
	case l.Declared && l.MaxQueue < life:
		deadline = issued.Add(l.MaxQueue)
		return deadline, UntilText(deadline) + ", which is as long as the node's max_queue allows"
	case l.Declared:
		return expires, UntilText(expires)
	case life > undeclaredMaxQueue:
		const format = "%s if the node has the default max_queue of 7d, and at most %s; it does not declare its own"
		return expires, fmt.Sprintf(format, UntilText(issued.Add(undeclaredMaxQueue)), UntilText(expires))
	}
	return expires, UntilText(expires) + ", unless the node's max_queue is shorter; it does not declare that"
}

// UntilText returns "until" and a time, as messages about queued requests give it.
func UntilText(t time.Time) string { return "until " + t.UTC().Format("2006-01-02 15:04:05 UTC") }

// A QueueLimit gives the limits that some of a queue's targets had declared when it was stored.
type QueueLimit struct {
	AgeLimits
	Targets []string `json:"targets"`
}

package client

import (
	"context"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// An Event is an entry of the broker's live feed. It is not signed.
type Event struct {
	Time time.Time `json:"time"`
	// Type is "joined", "left" or "forgotten" for a node, and "started",
	// "finished" or "cancelled" for a job. Later releases may add others.
	Type     string      `json:"type"`
	Identity string      `json:"identity,omitempty"`
	Job      *JobSummary `json:"job,omitempty"`
}

// Watch calls see with each event until ctx ends. The events are about nodes that join and
// leave, and about the caller's jobs, or everyone's for an administrator. Watch calls
// ready, if it is not nil, once the feed has begun. Events that happen while the client
// reconnects are lost.
func (c *Client) Watch(ctx context.Context, ready func(), see func(Event)) error {
	broker, err := c.transport.Broker()
	if err != nil {
		return err
	}
	if ready == nil {
		ready = func() {}
	}
	return broker.Watch(ctx, ready, func(e protocol.Event) {
		event := Event{Time: e.Time.Time(), Type: e.Type, Identity: e.Identity}
		if e.Job != nil {
			event.Job = new(newJobSummary(*e.Job))
		}
		see(event)
	})
}

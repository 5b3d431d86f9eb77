package client

import (
	"context"
	"encoding/json"
	"time"

	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// An Event is a line of the broker's live feed. Nothing in it is signed.
type Event struct {
	Time time.Time `json:"time"`
	// Type is "joined", "left" or "forgotten" for a node, and "started",
	// "finished" or "cancelled" for a job. Later releases may add others.
	Type     string      `json:"type"`
	Identity string      `json:"identity,omitempty"`
	Job      *JobSummary `json:"job,omitempty"`
}

// Watch calls see with each event until ctx ends: nodes joining and leaving, and
// the caller's jobs, or everyone's for an administrator. It calls ready, if not
// nil, once the feed has begun. What happens while the client reconnects is
// missed.
func (c *Client) Watch(ctx context.Context, ready func(), see func(Event)) error {
	broker, err := c.broker()
	if err != nil {
		return err
	}
	link := broker.Link()
	conn, err := link.Current()
	if err != nil {
		return err
	}
	if !conn.IsBroker() {
		return bus.ErrStockServer
	}

	events := make(chan protocol.Event)
	own := protocol.JobEvents(conn.Peer().Name)
	// The broker refuses the last of these to all but administrators.
	for _, feed := range []string{protocol.NodeEvents, own, protocol.AllJobEvents} {
		defer link.Subscribe(feed, 16<<20, func(subject string, data []byte) {
			var e protocol.Event
			if subject == own && feed != own || json.Unmarshal(data, &e) != nil {
				return
			}
			select {
			case events <- e:
			case <-ctx.Done():
			}
		})()
	}
	if err := conn.Flush(ctx); err != nil {
		return err
	}
	if ready != nil {
		ready()
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case e := <-events:
			event := Event{Time: e.Time.Time(), Type: e.Type, Identity: e.Identity}
			if e.Job != nil {
				event.Job = new(newJobSummary(*e.Job))
			}
			see(event)
		}
	}
}

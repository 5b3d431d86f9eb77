package client

import (
	"context"
	"time"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A Position is a place in the broker's feed. It is text that a program can save, and it holds on
// every broker of a cluster and across their restarts. Positions cannot be compared for order.
type Position string

// Oldest is the position before the first event that the broker keeps.
const Oldest = Position(protocol.Oldest)

// An Arrival says whether a node that has joined was known before.
type Arrival string

// The arrivals.
const (
	// FirstArrival is that of a node that the roster lacked: a new, forgotten or ephemeral one.
	FirstArrival = Arrival(protocol.ArrivalFirst)
	// Return is that of a node that the roster had as down.
	Return = Arrival(protocol.ArrivalReturn)
)

// An Event is an entry of the broker's feed. It is not signed.
type Event struct {
	// Position is where to go on after this event. It is empty if the broker keeps no events.
	Position Position  `json:"position,omitempty"`
	Time     time.Time `json:"time"`
	// Type is "joined", "left" or "forgotten" for a node, and "started", "finished" or "cancelled"
	// for a job or a run, whose Job has a State. It is "gap" where events may be missing. Later
	// releases may add others.
	Type     string `json:"type"`
	Identity string `json:"identity,omitempty"`
	// Arrival is set for "joined", unless the broker cannot tell.
	Arrival Arrival     `json:"arrival,omitempty"`
	Job     *JobSummary `json:"job,omitempty"`
	// Message says why there is a gap.
	Message string `json:"message,omitempty"`
}

// WatchOptions say where a watch begins.
type WatchOptions struct {
	// From is the position after which events are shown. If it is empty, the watch begins now. If
	// the broker no longer keeps it, the first event is a gap.
	From Position
	// Ready, if not nil, is called once before any event, with the position where the watch began.
	// State that is loaded after that, and then updated by the events, misses no change.
	Ready func(Position)
}

// Watch is [Client.WatchWith] from now on. It calls ready, if that is not nil, once the feed has begun.
func (c *Client) Watch(ctx context.Context, ready func(), see func(Event)) error {
	var opts WatchOptions
	if ready != nil {
		opts.Ready = func(Position) { ready() }
	}
	return c.WatchWith(ctx, opts, see)
}

// WatchWith calls see with each event, one at a time, until ctx ends or the client is closed. The
// events are about nodes that join and leave, and about the caller's jobs, or everyone's for an
// administrator or an auditor. After a reconnection it goes on where it was, and repeats nothing.
func (c *Client) WatchWith(ctx context.Context, opts WatchOptions, see func(Event)) error {
	broker, err := c.transport.Broker()
	if err != nil {
		return err
	}
	return broker.Watch(ctx, transport.Watch{
		From: protocol.Position(opts.From),
		Warn: c.warn,
		Ready: func(p protocol.Position) {
			if opts.Ready != nil {
				opts.Ready(Position(p))
			}
		},
		See: func(e protocol.Event) {
			event := Event{
				Position: Position(e.Position), Time: e.Time.Time(), Type: e.Type,
				Identity: e.Identity, Arrival: Arrival(e.Arrival), Message: e.Message,
			}
			if e.Job != nil {
				event.Job = new(newJobSummary(*e.Job))
			}
			see(event)
		},
	})
}

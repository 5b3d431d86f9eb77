package caller

import (
	"context"
	"encoding/json"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// eventBacklog is the most bytes of events that wait to be read, for each subscription.
const eventBacklog = 16 << 20

// Watch implements [transport.Broker].
func (c *Caller) Watch(ctx context.Context, ready func(), see func(protocol.Event)) error {
	if !c.isBroker {
		return bus.ErrStockServer
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events := make(chan protocol.Event)
	own := protocol.JobEvents(c.inbox)
	// The broker lets only administrators subscribe to AllJobEvents. They receive their own
	// jobs' events twice, so one copy is dropped.
	for _, feed := range []string{protocol.NodeEvents, own, protocol.AllJobEvents} {
		unsubscribe := c.link.Subscribe(feed, eventBacklog, func(subject string, data []byte) {
			var e protocol.Event
			duplicate := subject == own && feed != own
			if duplicate || json.Unmarshal(data, &e) != nil {
				return
			}
			select {
			case events <- e:
			case <-ctx.Done():
			}
		})
		defer unsubscribe()
	}
	if err := c.flush(ctx); err != nil {
		return err
	}
	ready()
	for {
		select {
		case <-ctx.Done():
			return nil
		case e := <-events:
			see(e)
		}
	}
}

// flush waits until a broker has received the subscriptions. If the connection is lost
// meanwhile, it waits for the next one, on which the link subscribes again.
func (c *Caller) flush(ctx context.Context) error {
	deadline := time.Now().Add(failoverTimeout)
	for {
		conn, err := c.conn(ctx)
		if err != nil {
			return err
		}
		err = conn.Flush(ctx)
		if err == nil || time.Now().After(deadline) || !retry.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

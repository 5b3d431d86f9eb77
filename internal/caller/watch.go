package caller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

const (
	// eventBacklog is the most bytes of events that wait to be read, for each subscription.
	eventBacklog = 16 << 20
	// eventPoll is how often a watcher reads without being told to, because that notice can be lost.
	eventPoll = 5 * time.Second
)

var errNoEventLog = errors.New("the broker runs an earlier release, which keeps no events")

// A watcher reads the stored events from a position. If its broker can give it none, it shows
// the published events instead, until its next connection.
type watcher struct {
	*Caller
	transport.Watch
	position  protocol.Position
	published chan protocol.Event
	stored    chan struct{} // It signals that there is something to read.
	failing   bool
}

// Watch implements [transport.Broker].
func (c *Caller) Watch(ctx context.Context, opts transport.Watch) error {
	if !c.isBroker {
		return bus.ErrStockServer
	}
	if _, _, err := opts.From.Split(); err != nil && opts.From != "" {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := &watcher{
		Caller: c, Watch: opts, position: opts.From,
		published: make(chan protocol.Event), stored: make(chan struct{}, 1),
	}
	w.subscribe(ctx)
	conn, err := c.flush(ctx)
	if err != nil {
		return err
	}
	w.subscribeOn(ctx, conn)
	page, err := w.ask(ctx)
	switch {
	case err == nil && opts.From == "":
		w.position = page.Next
	case err == nil:
	case opts.From != "":
		return fmt.Errorf("cannot go on from a position: %w", err)
	case errors.Is(err, errNoEventLog), protocol.IsRefusal(err, protocol.CodeNoStore):
		w.Warn("events have no positions, and a reconnection may lose some: " + err.Error())
	default:
		return err
	}
	w.Ready(w.position)
	if err == nil {
		w.show(ctx, page)
	}
	for conn != nil {
		w.follow(ctx, conn)
		conn = w.reconnect(ctx)
	}
	return nil
}

// subscribe listens, until ctx ends, for the events that every broker gives to every caller.
func (w *watcher) subscribe(ctx context.Context) {
	context.AfterFunc(ctx, w.listen(ctx, protocol.NodeEvents))
	context.AfterFunc(ctx, w.listen(ctx, protocol.JobEvents(w.inbox)))
}

// subscribeOn listens, until a connection or ctx ends, for the rest of what that connection's broker
// allows. A broker logs an error for a subscription that it refuses.
func (w *watcher) subscribeOn(ctx context.Context, conn *bus.Conn) {
	own, err := w.Role(ctx)
	ctx, cancel := context.WithCancel(ctx)
	release := context.AfterFunc(conn.Context(), cancel)
	context.AfterFunc(ctx, func() { release() })
	if !errors.Is(err, transport.ErrNoRoles) { // A broker without roles stores no events either.
		context.AfterFunc(ctx, w.link.Subscribe(protocol.EventsStored, eventBacklog, func(string, []byte) { w.readSoon() }))
	}
	if err != nil || own.Role.MayReadAll() { // If the role is unknown, the broker decides.
		context.AfterFunc(ctx, w.listen(ctx, protocol.AllJobEvents))
	}
}

// listen passes on the events that are published on a feed, until cancel is called.
func (w *watcher) listen(ctx context.Context, feed string) (cancel func()) {
	own := protocol.JobEvents(w.inbox)
	return w.link.Subscribe(feed, eventBacklog, func(subject string, data []byte) {
		var e protocol.Event
		duplicate := subject == own && feed != own // AllJobEvents has the caller's own jobs too.
		if duplicate || json.Unmarshal(data, &e) != nil {
			return
		}
		select {
		case w.published <- e:
		case <-ctx.Done():
		}
	})
}

func (w *watcher) readSoon() {
	select {
	case w.stored <- struct{}{}:
	default:
	}
}

// follow shows events until the connection or ctx ends.
func (w *watcher) follow(ctx context.Context, conn *bus.Conn) {
	poll := time.NewTicker(eventPoll)
	defer poll.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-conn.Context().Done():
			return
		case e := <-w.published:
			// While a cluster is upgraded, the events of its older brokers are only published.
			if w.position == "" || !e.Stored {
				e.Position = w.position
				w.See(e)
			}
		case <-poll.C:
			w.readSoon()
		case <-w.stored:
			if w.position != "" {
				w.read(ctx)
			}
		}
	}
}

// reconnect waits for the next connection, and returns nil if ctx ends or the caller is closed first.
func (w *watcher) reconnect(ctx context.Context) *bus.Conn {
	conn, err := w.link.Await(ctx)
	// The link can still hold a connection for a moment after it was lost.
	for err == nil && conn.Context().Err() != nil && retry.Sleep(ctx, 10*time.Millisecond) {
		conn, err = w.link.Await(ctx)
	}
	if err != nil || ctx.Err() != nil {
		return nil
	}
	w.subscribeOn(ctx, conn)
	if w.position == "" {
		if page, err := w.ask(ctx); err == nil {
			w.position = page.Next
		}
		w.showGap("the connection was lost while the feed had no position")
	}
	w.readSoon()
	return conn
}

func (w *watcher) showGap(why string) {
	w.See(protocol.Event{Time: protocol.At(time.Now()), Type: protocol.EventGap, Message: why, Position: w.position})
}

// read shows the next page. After a failure the position stays, and the next poll tries again.
func (w *watcher) read(ctx context.Context) {
	page, err := w.ask(ctx)
	switch {
	case ctx.Err() != nil:
	case err == nil:
		w.show(ctx, page)
	case errors.Is(err, errNoEventLog):
		w.position = ""
		w.showGap(err.Error())
	case !w.failing:
		w.Warn("the feed goes on once the events can be read: " + err.Error())
	}
	w.failing = err != nil
}

func (w *watcher) ask(ctx context.Context) (protocol.EventsPage, error) {
	page, err := Ask(ctx, w.Caller, protocol.OpEvents, protocol.EventsQuery{From: w.position})
	if protocol.IsRefusal(err, protocol.CodeForbidden) {
		err = errNoEventLog
	}
	return page, err
}

func (w *watcher) show(ctx context.Context, page protocol.EventsPage) {
	for _, e := range page.Events {
		if ctx.Err() == nil {
			w.See(e)
		}
	}
	w.position = page.Next
	if page.More {
		w.readSoon()
	}
}

// flush waits until a broker has received the subscriptions, and returns the connection to it. If
// that is lost meanwhile, it waits for the next one, on which the link subscribes again.
func (c *Caller) flush(ctx context.Context) (*bus.Conn, error) {
	deadline := time.Now().Add(failoverTimeout)
	for {
		conn, err := c.conn(ctx)
		if err != nil {
			return nil, err
		}
		err = conn.Flush(ctx)
		if err == nil || time.Now().After(deadline) || !retry.Sleep(ctx, 100*time.Millisecond) {
			return conn, err
		}
	}
}

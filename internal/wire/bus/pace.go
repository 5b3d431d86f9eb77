package bus

import (
	"context"
	"time"
)

const (
	// smallMessage is the size up to which a message is sent at once, ahead of large ones.
	smallMessage = 16 << 10

	// A pacer keeps about paceInterval of data in transit, within these limits.
	paceInterval         = time.Second
	minWindow, maxWindow = 64 << 10, 8 << 20
)

// A pacer limits the bytes that a connection has published and that the server has not
// yet read. Without it, a large result fills the socket's buffers, and on a narrow link
// every other message waits behind it for minutes.
type pacer struct {
	// turn is held by one sender at a time, and protects the other fields. Senders get
	// it in the order in which they asked.
	turn        chan struct{}
	window      int
	unconfirmed int
	since       time.Time // When the first of the unconfirmed bytes was published.
}

func newPacer() pacer { return pacer{turn: make(chan struct{}, 1), window: minWindow} }

// Stream publishes one of many messages, no faster than the server reads them. It
// waits for as long as the connection lasts.
func (c *Conn) Stream(subject string, data []byte) error {
	return c.pace(c.ctx, len(data), func() error { return c.nc.Publish(subject, data) })
}

// Send publishes a small message at once, and a large one as Stream does.
func (c *Conn) Send(subject string, data []byte) error {
	return c.paceIfLarge(c.ctx, len(data), func() error { return c.nc.Publish(subject, data) })
}

// Uploading reports whether a sender is waiting for the server to read what it published.
func (c *Conn) Uploading() bool { return len(c.pacer.turn) > 0 }

func (c *Conn) paceIfLarge(ctx context.Context, size int, publish func() error) error {
	if size <= smallMessage {
		return publish()
	}
	return c.pace(ctx, size, publish)
}

// pace calls publish in its turn. If that fills the window, it then waits until the
// server has read everything, and fits the window to the rate that it saw.
func (c *Conn) pace(ctx context.Context, size int, publish func() error) error {
	p := &c.pacer
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if p.unconfirmed == 0 {
		p.since = time.Now()
	}
	if err := publish(); err != nil {
		return err
	}
	p.unconfirmed += size
	if p.unconfirmed < p.window {
		return nil
	}
	if err := c.roundTrip(ctx); err != nil {
		return err
	}
	perInterval := float64(p.unconfirmed) * float64(paceInterval) / float64(max(time.Since(p.since), 1))
	p.window = max(minWindow, int(min(perInterval, 4*float64(p.unconfirmed), maxWindow)))
	p.unconfirmed = 0
	return nil
}

// Package stomp is a client for the part of STOMP 1.0 to 1.2 that MCollective
// uses: sending, subscribing without acknowledgements, receipts and heartbeats.
// A Conn is one connection; reconnecting is for its user.
package stomp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	writeTimeout      = 30 * time.Second // For each piece of a frame.
	writePiece        = 256 << 10
	disconnectTimeout = 2 * time.Second
)

// Options say how to connect.
type Options struct {
	Address         string      // As host:port.
	TLS             *tls.Config // Nil for none.
	Login, Passcode string
	VirtualHost     string
	// AllowOld accepts a server that speaks only version 1.0, without heartbeats.
	AllowOld bool
	// Heartbeat is how often each end should show that it is alive; zero is never.
	Heartbeat time.Duration
	// MissedBeats is how many heartbeats in a row the server may miss.
	MissedBeats int
	// MaxBody is the size of the largest message that is kept.
	MaxBody int
	// Deliver receives each message in turn. Nothing more is read until it returns.
	Deliver func(Frame)
}

// A Conn is safe for concurrent use.
type Conn struct {
	socket  net.Conn
	escaped bool
	writing sync.Mutex

	ctx context.Context // Its cause is why the connection ended.
	end context.CancelCauseFunc

	serial   atomic.Uint64
	receipts sync.Map // From receipt id to chan struct{}.
}

// Dial connects and logs in. ctx bounds only that.
func Dial(ctx context.Context, o Options) (*Conn, error) {
	dial := new(net.Dialer).DialContext
	if o.TLS != nil {
		dial = (&tls.Dialer{Config: o.TLS}).DialContext
	}
	socket, err := dial(ctx, "tcp", o.Address)
	if err != nil {
		return nil, err
	}
	c := &Conn{socket: socket}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	context.AfterFunc(c.ctx, func() { socket.Close() })

	watched := &timeoutReader{socket: socket}
	frames := newFrameReader(watched, o.MaxBody)
	stop := context.AfterFunc(ctx, func() { c.end(context.Cause(ctx)) })
	welcome, err := c.login(frames, o)
	if !stop() {
		err = fmt.Errorf("waiting for the server's greeting: %w", context.Cause(ctx))
	}
	if err != nil {
		c.end(err)
		return nil, err
	}
	c.escaped = cmp.Or(welcome["version"], "1.0") != "1.0"
	if c.escaped {
		frames.useEscapes()
	}
	offered, wanted, _ := strings.Cut(welcome["heart-beat"], ",")
	watched.timeout = negotiateHeartbeat(o.Heartbeat, offered) * time.Duration(1+max(o.MissedBeats, 1))
	if every := negotiateHeartbeat(o.Heartbeat, wanted); every > 0 {
		// Early, because ActiveMQ allows no lateness at all.
		go c.beat(every / 2)
	}
	go func() { c.end(c.receive(frames, o.Deliver)) }()
	return c, nil
}

func (c *Conn) login(frames *frameReader, o Options) (Headers, error) {
	hello := Headers{
		"accept-version": "1.1,1.2",
		"host":           o.VirtualHost,
		"heart-beat":     fmt.Sprintf("%[1]d,%[1]d", o.Heartbeat.Milliseconds()),
	}
	if o.AllowOld {
		hello["accept-version"] = "1.0,1.1,1.2"
	}
	if o.Login != "" || o.Passcode != "" {
		hello["login"], hello["passcode"] = o.Login, o.Passcode
	}
	if err := c.write(Frame{Command: "CONNECT", Headers: hello}); err != nil {
		return nil, err
	}
	answer, err := frames.read()
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the server's greeting: %w", err)
	case answer.Command == "ERROR":
		return nil, refusal(answer)
	case answer.Command != "CONNECTED":
		return nil, errors.New("the server does not speak STOMP")
	case !o.AllowOld && cmp.Or(answer.Headers["version"], "1.0") == "1.0":
		return nil, errors.New("the server speaks only STOMP 1.0")
	}
	return answer.Headers, nil
}

// refusal quotes the first line of an ERROR frame's body, where RabbitMQ puts the
// reason and ActiveMQ begins a stack trace.
func refusal(f Frame) error {
	detail, _, _ := strings.Cut(string(f.Body), "\n")
	return fmt.Errorf("the server refused: %.200q", strings.TrimSuffix(f.Headers["message"]+": "+detail, ": "))
}

// negotiateHeartbeat returns the slower of our interval and the server's, given in
// milliseconds, or zero if either end wants none.
func negotiateHeartbeat(ours time.Duration, theirs string) time.Duration {
	n, err := strconv.ParseUint(strings.TrimSpace(theirs), 10, 31)
	if err != nil || n == 0 || ours == 0 {
		return 0
	}
	return max(ours, time.Duration(n)*time.Millisecond)
}

// A timeoutReader fails when nothing at all arrives for too long.
type timeoutReader struct {
	socket  net.Conn
	timeout time.Duration // Zero is for ever.
}

func (w *timeoutReader) Read(p []byte) (int, error) {
	if w.timeout > 0 {
		if err := w.socket.SetReadDeadline(time.Now().Add(w.timeout)); err != nil {
			return 0, err
		}
	}
	n, err := w.socket.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("no heartbeat for %v", w.timeout)
	}
	return n, err
}

func (c *Conn) beat(every time.Duration) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-ticker.C:
			if c.writeBytes([]byte{'\n'}) != nil {
				return
			}
		}
	}
}

func (c *Conn) receive(frames *frameReader, deliver func(Frame)) error {
	for {
		f, err := frames.read()
		if err != nil {
			return err
		}
		switch f.Command {
		case "MESSAGE":
			deliver(f)
		case "RECEIPT":
			if waiter, ok := c.receipts.LoadAndDelete(f.Headers["receipt-id"]); ok {
				close(waiter.(chan struct{}))
			}
		case "ERROR":
			return refusal(f)
		}
	}
}

// Send sends a message. Success means only that it was written.
func (c *Conn) Send(destination string, headers Headers, body []byte) error {
	all := Headers{"destination": destination}
	maps.Copy(all, headers)
	return c.write(Frame{Command: "SEND", Headers: all, Body: body})
}

// Subscribe returns once the server has confirmed the subscription.
func (c *Conn) Subscribe(ctx context.Context, destination string, headers Headers) error {
	all := Headers{"destination": destination, "id": c.newID(), "ack": "auto"}
	maps.Copy(all, headers)
	return c.confirm(ctx, "SUBSCRIBE", all)
}

// Ping returns once the server has answered. STOMP has no frame for that, so it asks for the
// receipt of an empty transaction.
func (c *Conn) Ping(ctx context.Context) error {
	id := c.newID()
	if err := c.write(Frame{Command: "BEGIN", Headers: Headers{"transaction": id}}); err != nil {
		return err
	}
	return c.confirm(ctx, "ABORT", Headers{"transaction": id})
}

// Wait returns why the connection ended, once it has.
func (c *Conn) Wait() error {
	<-c.ctx.Done()
	return context.Cause(c.ctx)
}

// Close gives the server a moment to take what was sent, and disconnects.
func (c *Conn) Close() error {
	giveUp := time.AfterFunc(disconnectTimeout, func() { c.end(os.ErrDeadlineExceeded) })
	defer giveUp.Stop()
	err := c.confirm(context.Background(), "DISCONNECT", Headers{})
	c.end(net.ErrClosed)
	return err
}

func (c *Conn) newID() string { return strconv.FormatUint(c.serial.Add(1), 10) }

func (c *Conn) confirm(ctx context.Context, command string, headers Headers) error {
	id, confirmed := c.newID(), make(chan struct{})
	headers["receipt"] = id
	c.receipts.Store(id, confirmed)
	defer c.receipts.Delete(id)
	if err := c.write(Frame{Command: command, Headers: headers}); err != nil {
		return err
	}
	select {
	case <-confirmed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.ctx.Done():
		if _, unanswered := c.receipts.Load(id); !unanswered {
			return nil
		}
		return context.Cause(c.ctx)
	}
}

func (c *Conn) write(f Frame) error {
	encoded, err := f.encode(c.escaped)
	if err != nil {
		return err
	}
	return c.writeBytes(encoded)
}

func (c *Conn) writeBytes(p []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	for len(p) > 0 {
		n, err := 0, c.socket.SetWriteDeadline(time.Now().Add(writeTimeout))
		if err == nil {
			n, err = c.socket.Write(p[:min(len(p), writePiece)])
		}
		if err != nil {
			c.end(err) // Half a frame spoils the stream.
			return context.Cause(c.ctx)
		}
		p = p[n:]
	}
	return nil
}

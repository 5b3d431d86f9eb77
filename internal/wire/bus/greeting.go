package bus

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// greetingTimeout bounds the wait for a server's greeting, which is its INFO line.
	// When a fleet overflows a broker's listen queue, the kernel drops connections
	// that look open to their clients. Without TLS the server speaks first, so those
	// clients would wait for ever.
	greetingTimeout = 15 * time.Second
	maxGreeting     = 1 << 20

	// A server's first TLS record starts with one of these bytes.
	tlsAlert, tlsHandshake = 21, 22
)

var errNoTLS = errors.New("it does not offer TLS, which is configured here")

// A greeting holds what nats.go needs from an INFO line to log in, and the server's name.
type greeting struct {
	Name         string `json:"server_name,omitempty"`
	Version      string `json:"version"`
	Proto        int    `json:"proto"`
	Headers      bool   `json:"headers"`
	MaxPayload   int64  `json:"max_payload"`
	TLSRequired  bool   `json:"tls_required"`
	TLSAvailable bool   `json:"tls_available"`
}

// parseGreeting reads the greeting of a server that must offer TLS.
func parseGreeting(line []byte) (g greeting, err error) {
	text, ok := bytes.CutPrefix(line, []byte("INFO "))
	if !ok || json.Unmarshal(text, &g) != nil {
		return g, nats.ErrNoInfoReceived
	}
	if !g.TLSRequired && !g.TLSAvailable {
		return g, errNoTLS
	}
	return g, nil
}

// anonymous returns the greeting as an INFO line that does not say who the server is.
func (g greeting) anonymous() []byte {
	g.Name = ""
	text, _ := json.Marshal(g) // Strings, numbers and booleans always encode.
	return fmt.Appendf(nil, "INFO %s\r\n", text)
}

// A greetedConn takes a server's greeting off the start of a connection. Read returns what follows it.
type greetedConn struct {
	net.Conn
	// expectTLS requires the greeting to offer TLS, and lets TLS start without a greeting.
	expectTLS bool

	started bool
	line    []byte // The greeting, if there was one.
	ahead   []byte // What was read with it.
}

func (c *greetedConn) Read(buf []byte) (int, error) {
	if !c.started {
		if err := c.readGreeting(); err != nil {
			return 0, err
		}
	}
	if len(c.ahead) == 0 {
		c.ahead = nil
		return c.Conn.Read(buf)
	}
	n := copy(buf, c.ahead)
	c.ahead = c.ahead[n:]
	return n, nil
}

func (c *greetedConn) readGreeting() error {
	c.started = true
	if err := c.SetReadDeadline(time.Now().Add(greetingTimeout)); err != nil {
		return err
	}
	in := bufio.NewReaderSize(io.LimitReader(c.Conn, maxGreeting), 1024)
	first, err := in.Peek(1)
	startsTLS := err == nil && c.expectTLS && (first[0] == tlsHandshake || first[0] == tlsAlert)
	if err == nil && !startsTLS {
		c.line, err = in.ReadBytes('\n')
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("no greeting within %v", greetingTimeout)
	}
	if err == nil && c.expectTLS && !startsTLS {
		_, err = parseGreeting(c.line)
	}
	if err != nil {
		return err
	}
	c.ahead, _ = in.Peek(in.Buffered()) // This only returns what is buffered, so it cannot fail.
	return c.SetReadDeadline(time.Time{})
}

// awaitIdentity waits until nats.go knows who the server is. The first greeting says that before
// TLS starts, so nats.go was given it without the server's name and id. A broker repeats its
// greeting within TLS straight after its first pong. A server that does not claim to be a broker may
// never repeat it, so only a second pong shows that the claim was not removed on the way.
func (c *Conn) awaitIdentity(ctx context.Context, socket *preparedConn) error {
	if !socket.claimsBroker {
		return c.Flush(ctx)
	}
	for c.nc.ConnectedServerId() == "" {
		select {
		case <-socket.reading:
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

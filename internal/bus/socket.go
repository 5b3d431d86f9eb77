package bus

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// greetingTime bounds the wait for a server's first line. When a fleet overflows
	// a broker's listen queue, the kernel drops connections that their clients take
	// for open; and since the server speaks first, they would never find out.
	greetingTime = 15 * time.Second
	maxGreeting  = 1 << 20
)

var errNoTLS = errors.New("it does not offer TLS, which is configured here")

// An opened socket is ready for nats.go, whose own dialing takes no context. It
// yields the server's greeting again, and then what follows.
type opened struct {
	net.Conn
	greeting []byte
	secure   bool
}

func (o *opened) Dial(string, string) (net.Conn, error) { return o, nil }

// SkipTLSHandshake is how nats.go asks whether the dialer has done it.
func (o *opened) SkipTLSHandshake() bool { return o.secure }

func (o *opened) Read(buf []byte) (int, error) {
	if len(o.greeting) == 0 {
		return o.Conn.Read(buf)
	}
	n := copy(buf, o.greeting)
	if o.greeting = o.greeting[n:]; len(o.greeting) == 0 {
		o.greeting = nil
	}
	return n, nil
}

// open reads the greeting and then, if the endpoint has TLS, shakes hands.
func open(ctx context.Context, socket net.Conn, e Endpoint, frugal bool) (*opened, error) {
	if err := socket.SetReadDeadline(time.Now().Add(greetingTime)); err != nil {
		return nil, err
	}
	in := bufio.NewReaderSize(io.LimitReader(socket, maxGreeting), 1024)
	greeting, err := in.ReadBytes('\n')
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, fmt.Errorf("no greeting within %v", greetingTime)
	} else if err != nil {
		return nil, err
	}
	if err := socket.SetReadDeadline(time.Time{}); err != nil {
		return nil, err
	}
	if e.TLS == nil {
		more, _ := in.Peek(in.Buffered()) // It reads nothing.
		return &opened{Conn: socket, greeting: append(greeting, more...)}, nil
	}

	// Whatever else came in the clear is left behind.
	var info struct {
		Required  bool `json:"tls_required"`
		Available bool `json:"tls_available"`
	}
	if text, ok := bytes.CutPrefix(greeting, []byte("INFO ")); !ok || json.Unmarshal(text, &info) != nil {
		return nil, nats.ErrNoInfoReceived
	} else if !info.Required && !info.Available {
		return nil, errNoTLS
	}
	under := &gatherer{Conn: socket}
	secure := tls.Client(under, e.TLS)
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	o := &opened{Conn: secure, greeting: greeting, secure: true}
	if frugal {
		o.Conn = smallRecords{secure, under}
	}
	return o, nil
}

// smallRecords sends all but bulk in short TLS records. Go's TLS keeps, for the
// life of a connection, a buffer for the longest record that it has read, so one
// registration would otherwise cost the broker 16 KB for each node.
type smallRecords struct {
	*tls.Conn
	under *gatherer
}

const smallRecord, bulk = 1024, 64 << 10

func (s smallRecords) Write(data []byte) (int, error) {
	if len(data) <= smallRecord || len(data) > bulk {
		return s.Conn.Write(data)
	}
	s.under.hold(len(data) + len(data)/16 + 64)
	var err error
	for record := range slices.Chunk(data, smallRecord) {
		if err == nil {
			_, err = s.Conn.Write(record)
		}
	}
	if err := errors.Join(err, s.under.release()); err != nil {
		s.under.Close() // TLS takes the lost records for sent.
		return 0, err
	}
	return len(data), nil
}

// A gatherer makes one write of all those between hold and release.
type gatherer struct {
	net.Conn
	mu   sync.Mutex
	held []byte // Nil unless holding.
}

func (g *gatherer) hold(size int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.held = make([]byte, 0, size)
}

func (g *gatherer) Write(data []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.held == nil {
		return g.Conn.Write(data)
	}
	g.held = append(g.held, data...)
	return len(data), nil
}

func (g *gatherer) release() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, err := g.Conn.Write(g.held)
	g.held = nil
	return err
}

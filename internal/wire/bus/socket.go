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
	activity *activityConn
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
func open(ctx context.Context, raw net.Conn, e Endpoint) (*opened, error) {
	socket := &activityConn{Conn: raw, opened: time.Now()}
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
		return &opened{Conn: socket, greeting: append(greeting, more...), activity: socket}, nil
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
	secure := tls.Client(socket, e.TLS)
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	return &opened{Conn: secure, greeting: greeting, secure: true, activity: socket}, nil
}

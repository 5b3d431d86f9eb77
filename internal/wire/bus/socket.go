package bus

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// readBuffer is small because a lab has thousands of connections in one process.
// Larger reads bypass it.
const readBuffer = 2 << 10

// A preparedConn is a connection that has read the greeting and finished any TLS
// handshake. It exists because the dialing in nats.go takes no context. Read returns
// the greeting again, and then what follows it.
type preparedConn struct {
	net.Conn
	greeting []byte
	secure   bool
	activity *activityConn

	// These are set only with TLS. claimsBroker is true if the greeting, which anyone on the
	// path could have changed, names a Muster broker.
	claimsBroker bool
	// reading is signalled when nats.go reads, which means that it has handled all that it read before.
	reading chan struct{}
}

func (o *preparedConn) Dial(string, string) (net.Conn, error) { return o, nil }

// SkipTLSHandshake is how nats.go asks whether the dialer has done it.
func (o *preparedConn) SkipTLSHandshake() bool { return o.secure }

func (o *preparedConn) Read(buf []byte) (int, error) {
	if len(o.greeting) == 0 {
		select {
		case o.reading <- struct{}{}:
		default:
		}
		return o.Conn.Read(buf)
	}
	n := copy(buf, o.greeting)
	o.greeting = o.greeting[n:]
	if len(o.greeting) == 0 {
		o.greeting = nil
	}
	return n, nil
}

// open reads the greeting and, if the endpoint uses TLS, does the handshake.
func open(ctx context.Context, raw net.Conn, e Endpoint) (*preparedConn, error) {
	socket := &activityConn{Conn: raw, opened: time.Now()}
	if e.TLS == nil {
		greeted := &greetedConn{Conn: socket}
		if err := greeted.readGreeting(); err != nil {
			return nil, err
		}
		return &preparedConn{Conn: sanitize(greeted), greeting: greeted.line, activity: socket}, nil
	}

	// The handshake starts without waiting for the greeting, which saves a round trip.
	greeted := &greetedConn{Conn: socket, expectTLS: true}
	secure := tls.Client(greeted, e.TLS)
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	conn := sanitize(secure)
	line := greeted.line
	if line == nil { // A stock server with handshake_first greets within TLS.
		inner := &greetedConn{Conn: conn}
		if err := inner.readGreeting(); err != nil {
			return nil, err
		}
		conn, line = inner, inner.line
	}
	info, err := parseGreeting(line)
	if err != nil {
		return nil, err
	}
	return &preparedConn{
		Conn: conn, greeting: info.anonymous(), secure: true, activity: socket,
		claimsBroker: strings.HasPrefix(info.Name, protocol.ServerPrefix), reading: make(chan struct{}, 1),
	}, nil
}

package broker

import (
	"errors"
	"net"
	"reflect"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"example.org/muster/internal/wire/protocol"
)

const (
	// maxPendingPerCaller is how many bytes the broker holds for a connection that reads
	// slowly, before it closes it. A caller receives the replies of a whole fleet.
	maxPendingPerCaller = 256 << 20
	// maxPendingPerNode is the same for a node or a joining host.
	maxPendingPerNode = 16 * protocol.MaxRequest

	// writeTimeout is how long a write may go on after its connection has closed, or the
	// broker has begun to stop.
	writeTimeout = 20 * time.Second
	// closeDelay lets a disconnected node receive the reason.
	closeDelay = 100 * time.Millisecond
)

// limitWriteBuffer lowers the limit on the bytes that nats-server holds for a
// connection, and returns the connection's socket.
//
// nats-server has one max_pending for all connections, and gives no access to a
// socket. So this function uses three of its private fields. If a release changes
// them, every login fails, and so does every test of this package.
func limitWriteBuffer(c server.ClientAuthentication, kind protocol.Kind) (net.Conn, error) {
	client := reflect.Indirect(reflect.ValueOf(c))
	mu := privateField[sync.RWMutex](client, "mu")
	socket := privateField[net.Conn](client, "nc")
	maxPending := privateField[int64](client, "out", "mp")
	if mu == nil || socket == nil || maxPending == nil {
		return nil, errors.New("this build's nats-server does not let the broker limit a connection's buffer")
	}
	mu.Lock()
	defer mu.Unlock()
	if *socket == nil {
		return nil, net.ErrClosed
	}
	if kind != protocol.KindCaller {
		*maxPending = maxPendingPerNode
	}
	return *socket, nil
}

// privateField returns the address of a struct's field, or nil if it has none of type T
// at that path.
func privateField[T any](v reflect.Value, path ...string) *T {
	for _, name := range path {
		if v.Kind() != reflect.Struct {
			return nil
		}
		v = v.FieldByName(name)
	}
	if !v.CanAddr() || v.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(v.Addr().UnsafePointer())
}

// limitWrites gives the connection's writes a deadline, which they lack while it is in use.
func (c *connection) limitWrites() {
	_ = c.socket.SetWriteDeadline(time.Now().Add(writeTimeout)) // This fails only if it has closed.
}

// releaseWriteBuffer ends a blocked write to a closed connection. It is quick about a node's,
// which could otherwise reconnect again and again, and leave a full buffer behind each time.
func (c *connection) releaseWriteBuffer() {
	if c.grant.Peer.Kind == protocol.KindCaller {
		c.limitWrites()
		return
	}
	time.AfterFunc(closeDelay, func() { c.socket.Close() })
}

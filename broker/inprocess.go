package broker

import (
	"net"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/wire/bus"
)

// A sanitizingServer provides in-process connections that a peer's malformed
// subject cannot break; see [bus.Sanitize].
type sanitizingServer struct{ nats.InProcessConnProvider }

func (s sanitizingServer) InProcessConn() (net.Conn, error) {
	conn, err := s.InProcessConnProvider.InProcessConn()
	if err != nil {
		return nil, err
	}
	return bus.Sanitize(conn, 32<<10), nil
}

package bus

import (
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
)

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

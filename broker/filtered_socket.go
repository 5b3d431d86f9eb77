package broker

import (
	"crypto/tls"
	"errors"
	"net"
	"reflect"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"example.org/muster/internal/wire/protocol"
)

// A filteredSocket gives nats-server only the bytes that pass a [commandFilter].
type filteredSocket struct {
	net.Conn
	filter commandFilter
	refuse func(fault error)

	// start is called when the filter starts, and is nil from then on.
	start func()
	// parserState is that of nats-server's parser, which runs in the same goroutine as Read.
	parserState reflect.Value
	unfiltered  int // How many bytes were read before the filter started.
	// shortReads is true for a node, until it sends a large message.
	shortReads bool
}

const (
	// nats-server doubles a connection's buffer, up to 64 KiB, whenever a read fills it, and is slow to
	// shrink it. A registration or a list of facts would leave such a buffer for every node. With
	// reads of at most shortRead bytes, it stays at 2 KiB.
	shortRead = 2<<10 - 1
	// largeMessage is the size from which the larger buffer saves enough time.
	largeMessage = 64 << 10
)

// filterSocket puts a filteredSocket between nats-server and a client that is logging in.
// It calls start before nats-server parses the first filtered byte, and refuse before a
// fault ends the connection.
//
// nats-server has no hook for what a client sends, so this function uses three of its
// private fields. If a release changes them, every login fails, and so does every test
// of this package.
func filterSocket(c server.ClientAuthentication, kind protocol.Kind, start func(), refuse func(fault error)) error {
	client := reflect.Indirect(reflect.ValueOf(c))
	mu := privateField[sync.RWMutex](client, "mu")
	socket := privateField[net.Conn](client, "nc")
	state := client.FieldByName("state")
	if mu == nil || socket == nil || !state.CanInt() {
		return errors.New("this build's nats-server does not let the broker filter a connection")
	}
	mu.Lock()
	defer mu.Unlock()
	if *socket == nil {
		return net.ErrClosed
	}
	*socket = &filteredSocket{
		Conn: *socket, refuse: refuse, start: start, parserState: state, shortReads: kind != protocol.KindCaller,
	}
	return nil
}

func (s *filteredSocket) Read(buf []byte) (int, error) {
	if s.start != nil {
		if s.parserState.Int() != int64(server.OP_START) {
			return s.finishCommand(buf)
		}
		s.start()
		s.start = nil
	}
	s.shortReads = s.shortReads && s.filter.payload < largeMessage
	if s.shortReads {
		buf = buf[:min(len(buf), shortRead)]
	}
	n, err := s.Conn.Read(buf)
	valid, fault := s.filter.check(buf[:n])
	if fault != nil {
		s.refuse(fault)
		return valid, fault
	}
	return n, err
}

// finishCommand reads one more byte of a command that began in the same read as the
// login, so that the filter starts at the next command. A client sends only a ping
// before its login is answered.
func (s *filteredSocket) finishCommand(buf []byte) (int, error) {
	if s.unfiltered >= len("PING"+lineEnd) {
		fault := errors.New("it sent more than a ping before its login was answered")
		s.refuse(fault)
		return 0, fault
	}
	s.unfiltered++
	return s.Conn.Read(buf[:1])
}

// SetWriteDeadline does nothing. nats-server gives up to 64 MiB one deadline, and would close a narrow
// link that is delivering steadily. Its pings detect a link that is dead, and
// [connection.releaseWriteBuffer] then ends the write.
func (s *filteredSocket) SetWriteDeadline(time.Time) error { return nil }

// Close does not wait for TLS to send its last record, which can take 5 s. nats-server
// calls it with a lock held, and takes that precaution only for a bare *tls.Conn.
func (s *filteredSocket) Close() error {
	if _, secure := s.Conn.(*tls.Conn); secure {
		go s.Conn.Close()
		return nil
	}
	return s.Conn.Close()
}

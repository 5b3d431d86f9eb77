package broker

import (
	"bufio"
	"bytes"
	"net"
	"strconv"

	"github.com/nats-io/nats.go"
)

// A mendedServer gives in-process connections that no peer can break.
//
// nats-server lets a carriage return through in a subject or a reply subject.
// nats.go takes it for a separator, fails to parse the line, and drops the
// connection with all that was on its way. Here it becomes [strayReturn].
type mendedServer struct{ nats.InProcessConnProvider }

// strayReturn is in no valid name, and so in no subject of an honest peer.
const strayReturn = '?'

func (s mendedServer) InProcessConn() (net.Conn, error) {
	conn, err := s.InProcessConnProvider.InProcessConn()
	if err != nil {
		return nil, err
	}
	return &mendedConn{Conn: conn, in: bufio.NewReaderSize(conn, 32<<10)}, nil
}

type mendedConn struct {
	net.Conn
	in      *bufio.Reader
	line    []byte // What is left to read of a control line.
	payload int    // How many bytes follow that line, and pass as they are.
}

// Read waits only for its first byte, and adds what else has already arrived.
func (c *mendedConn) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil && (n == 0 || len(c.line)+c.in.Buffered() > 0) {
		var read int
		switch {
		case len(c.line) > 0:
			read = copy(p[n:], c.line)
			c.line = c.line[read:]
		case c.payload > 0:
			read, err = c.in.Read(p[n:min(len(p), n+c.payload)])
			c.payload -= read
		default:
			err = c.nextLine()
		}
		n += read
	}
	return n, err
}

func (c *mendedConn) nextLine() error {
	const end = "\r\n"
	line, err := c.in.ReadBytes('\n')
	if err != nil {
		return err
	}
	c.line = line
	if !bytes.HasPrefix(line, []byte("MSG ")) && !bytes.HasPrefix(line, []byte("HMSG ")) {
		return nil
	}
	line = bytes.TrimSuffix(line, []byte(end))
	for i, b := range line {
		if b == '\r' {
			line[i] = strayReturn
		}
	}
	size, err := strconv.Atoi(string(line[bytes.LastIndexByte(line, ' ')+1:]))
	c.payload = size + len(end)
	return err
}

package broker

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"testing"
)

// A recordedConn gives what a client has sent.
type recordedConn struct {
	net.Conn
	sent io.Reader
}

func (c recordedConn) Read(buf []byte) (int, error) { return c.sent.Read(buf) }

func TestANodeIsReadInShortPiecesUnlessItsMessageIsLarge(t *testing.T) {
	buf := make([]byte, 64<<10)
	for size, wantLongest := range map[int]int{30 << 10: shortRead, 256 << 10: len(buf)} {
		message := fmt.Appendf(nil, "PUB a %d\r\n%s\r\n", size, bytes.Repeat([]byte("x"), size))
		socket := &filteredSocket{Conn: recordedConn{sent: bytes.NewReader(message)}, shortReads: true}
		longest, total := 0, 0
		for n, err := socket.Read(buf); err == nil; n, err = socket.Read(buf) {
			longest, total = max(longest, n), total+n
		}
		if longest != wantLongest || total != len(message) {
			t.Errorf("read %d of %d bytes, at most %d at once; want %d at once", total, len(message), longest, wantLongest)
		}
	}
}

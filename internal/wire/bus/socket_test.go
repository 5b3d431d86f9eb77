package bus

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
)

const tlsGreeting = "INFO {\"tls_required\":true}\r\n"

// counted counts the writes to a connection.
type counted struct {
	net.Conn
	writes int
}

func (c *counted) Write(data []byte) (int, error) {
	c.writes++
	return c.Conn.Write(data)
}

// greeted opens a socket to a server that says a text in the clear, and then
// hands its end of a TLS connection to serve.
func greeted(t *testing.T, text string, frugal bool, serve func(net.Conn)) (*opened, *counted, error) {
	ca := pkitest.CA(t, pki.Node)
	own := ca.Issue(t, pki.Broker, "broker", pki.NewKey())
	roots := x509.NewCertPool()
	roots.AddCert(ca.Cert)
	pair := pkitest.Must(tls.LoadX509KeyPair(own.CertFile, own.KeyFile))
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	go func() {
		defer far.Close()
		if _, err := io.WriteString(far, text); err == nil {
			serve(tls.Server(far, &tls.Config{Certificates: []tls.Certificate{pair}, SessionTicketsDisabled: true}))
		}
	}()
	socket := &counted{Conn: near}
	o, err := open(t.Context(), socket, Endpoint{TLS: &tls.Config{ServerName: "127.0.0.1", RootCAs: roots, DynamicRecordSizingDisabled: true}}, frugal)
	return o, socket, err
}

func TestNothingInTheClearFollowsTheGreeting(t *testing.T) {
	o, _, err := greeted(t, tlsGreeting+"MSG forged 1 0\r\n\r\n", false, func(c net.Conn) { _, _ = io.WriteString(c, "PONG\r\n") })
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := io.ReadAll(o); string(got) != tlsGreeting+"PONG\r\n" {
		t.Errorf("nats.go would read %q", got)
	}
}

func TestTLSCannotBeLeftOut(t *testing.T) {
	for greeting, want := range map[string]error{
		"INFO {}\r\n":             errNoTLS,
		"SSH-2.0-OpenSSH_9.2\r\n": nats.ErrNoInfoReceived,
	} {
		if _, socket, err := greeted(t, greeting, false, func(net.Conn) {}); !errors.Is(err, want) || socket.writes > 0 {
			t.Errorf("after %q: %v, and %d writes", greeting, err, socket.writes)
		}
	}
}

func TestANodeSendsShortRecordsInOneWrite(t *testing.T) {
	sent := bytes.Repeat([]byte("0123456789"), 1100)
	var got []byte
	longest, done := 0, make(chan struct{})
	o, socket, err := greeted(t, tlsGreeting, true, func(c net.Conn) {
		defer close(done)
		buf := make([]byte, len(sent))
		for len(got) < len(sent) {
			n, err := c.Read(buf) // It gives one record at a time.
			if got, longest = append(got, buf[:n]...), max(longest, n); err != nil {
				return
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	socket.writes = 0
	n, err := o.Write(sent)
	<-done
	if n != len(sent) || err != nil || !bytes.Equal(got, sent) || longest != smallRecord || socket.writes != 1 {
		t.Errorf("wrote %d (%v) in %d writes; read %d, at most %d at once", n, err, socket.writes, len(got), longest)
	}
}

func TestPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		go func() {
			for err := error(nil); err == nil; {
				_, err = far.Write([]byte("x"))
			}
		}()
		conn := &Conn{socket: &pacer{Conn: near}}
		read := func() time.Duration {
			start := time.Now()
			pkitest.Must(conn.socket.Read(make([]byte, 2)))
			return time.Since(start)
		}
		before := read()
		first, second := conn.Pace(), conn.Pace()
		first()
		first()
		during := read()
		second()
		if after := read(); before != 0 || during != paceTime || after != 0 {
			t.Errorf("reads took %v, %v and %v", before, during, after)
		}
	})
}

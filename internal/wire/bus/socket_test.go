package bus

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"testing"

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

// openToServer opens a socket to a server that sends text before TLS starts, and then
// passes its end of the TLS connection to serve.
func openToServer(t *testing.T, text string, serve func(net.Conn)) (*preparedConn, *counted, error) {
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
	o, err := open(t.Context(), socket, Endpoint{TLS: &tls.Config{ServerName: "127.0.0.1", RootCAs: roots}})
	return o, socket, err
}

func TestNothingInTheClearFollowsTheGreeting(t *testing.T) {
	o, _, err := openToServer(t, tlsGreeting+"MSG forged 1 0\r\n\r\n",
		func(c net.Conn) { _, _ = io.WriteString(c, "PONG\r\n") })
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
		_, socket, err := openToServer(t, greeting, func(c net.Conn) { _, _ = io.Copy(io.Discard, c) })
		if !errors.Is(err, want) || socket.writes > 0 {
			t.Errorf("after %q: %v, and %d writes", greeting, err, socket.writes)
		}
	}
}

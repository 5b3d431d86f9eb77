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

const tlsGreeting = `INFO {"server_id":"ID","server_name":"muster-one","tls_required":true}` + "\r\n"

// openToServer opens a socket to a server that waits for the client's TLS hello,
// sends text, and then passes its end of the TLS connection to serve.
func openToServer(t *testing.T, text string, serve func(net.Conn)) (*preparedConn, error) {
	ca := pkitest.CA(t, pki.Node)
	own := ca.Issue(t, pki.Broker, "broker", pki.NewKey())
	roots := x509.NewCertPool()
	roots.AddCert(ca.Cert)
	pair := pkitest.Must(tls.LoadX509KeyPair(own.CertFile, own.KeyFile))
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	go func() {
		defer far.Close()
		hello := make([]byte, 64<<10)
		n, _ := far.Read(hello)
		if text != "" {
			_, _ = io.WriteString(far, text)
		}
		replayed := &greetedConn{Conn: far, started: true, ahead: hello[:n]}
		serve(tls.Server(replayed, &tls.Config{Certificates: []tls.Certificate{pair}, SessionTicketsDisabled: true}))
	}()
	return open(t.Context(), near, Endpoint{TLS: &tls.Config{ServerName: "127.0.0.1", RootCAs: roots}})
}

// listen reads what the client sends, and answers nothing.
func listen(c net.Conn) { _, _ = io.Copy(io.Discard, c.(*tls.Conn).NetConn()) }

func TestTheGreetingComesBeforeOrWithinTLS(t *testing.T) {
	for _, c := range []struct{ before, within string }{{before: tlsGreeting}, {within: tlsGreeting}} {
		opened := make(chan struct{})
		o, err := openToServer(t, c.before, func(server net.Conn) {
			_, _ = io.WriteString(server, c.within+"PO")
			_, _ = io.WriteString(server, "NG\r\n")
			<-opened // Unlike a socket, a pipe refuses a deadline once its other end is closed.
		})
		close(opened)
		if err != nil {
			t.Fatal(err)
		}
		want := string(greeting{TLSRequired: true}.anonymous()) + "PONG\r\n"
		if got, _ := io.ReadAll(o); string(got) != want || !o.claimsBroker {
			t.Errorf("%+v: nats.go would read %q", c, got)
		}
	}
}

func TestNothingInTheClearFollowsTheGreeting(t *testing.T) {
	_, err := openToServer(t, tlsGreeting+"MSG forged 1 0\r\n\r\n", listen)
	if _, refused := errors.AsType[tls.RecordHeaderError](err); !refused {
		t.Errorf("the error is %v", err)
	}
}

func TestTLSCannotBeLeftOut(t *testing.T) {
	for greeting, want := range map[string]error{
		"INFO {}\r\n":             errNoTLS,
		"SSH-2.0-OpenSSH_9.2\r\n": nats.ErrNoInfoReceived,
	} {
		if _, err := openToServer(t, greeting, listen); !errors.Is(err, want) {
			t.Errorf("after %q: %v", greeting, err)
		}
	}
}

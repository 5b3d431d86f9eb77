package bus

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
)

// relay passes one connection on to a server, and edits the greeting on its way.
func relay(t *testing.T, to string, edit *strings.Replacer) (address string) {
	listener := pkitest.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer near.Close()
		far := pkitest.Must(net.Dial("tcp", to))
		defer far.Close()
		from := bufio.NewReader(far)
		greeting := edit.Replace(pkitest.Must(from.ReadString('\n')))
		go func() { _, _ = io.Copy(near, io.MultiReader(strings.NewReader(greeting), from)) }()
		_, _ = io.Copy(far, near)
	}()
	return listener.Addr().String()
}

// A broker's limit on handshakes refuses a connection in this way.
func TestABusyServerIsNotSaidToRefuseTheCertificate(t *testing.T) {
	near, far := net.Pipe()
	defer near.Close()
	defer far.Close()
	busy := func(*tls.ClientHelloInfo) (*tls.Config, error) { return nil, errors.New("busy") }
	go func() { _ = tls.Server(far, &tls.Config{GetConfigForClient: busy}).HandshakeContext(t.Context()) }()
	err := explainDialError(tls.Client(near, &tls.Config{ServerName: "broker"}).HandshakeContext(t.Context()))
	if !errors.Is(err, ErrBusy) || strings.Contains(err.Error(), "certificate") {
		t.Error(err)
	}
}

// A node that mistook its broker for a stock server would fetch no revocation lists.
func TestTheGreetingInTheClearCannotDisguiseABroker(t *testing.T) {
	ca := pkitest.CA(t, pki.Node)
	own := ca.Issue(t, pki.Broker, "broker", pki.NewKey())
	roots := x509.NewCertPool()
	roots.AddCert(ca.Cert)
	s := pkitest.Must(server.NewServer(&server.Options{
		ServerName: protocol.ServerPrefix + "one",
		Host:       "127.0.0.1",
		Port:       server.RANDOM_PORT,
		NoSigs:     true,
		TLSTimeout: 60,
		TLSConfig: &tls.Config{
			Certificates: []tls.Certificate{pkitest.Must(tls.LoadX509KeyPair(own.CertFile, own.KeyFile))},
		},
	}))
	s.Start()
	defer s.Shutdown()
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	edits := []*strings.Replacer{
		strings.NewReplacer(protocol.ServerPrefix, "stock-", s.ID(), "ANOTHER", server.VERSION, "2.0.0"),
		strings.NewReplacer(s.ID(), "ANOTHER"),
	}
	for i := range 20 {
		edit := edits[i%len(edits)]
		link := pkitest.Must(Dial(t.Context(), Options{
			Endpoints: []Endpoint{
				{Address: relay(t, s.Addr().String(), edit), TLS: &tls.Config{ServerName: "127.0.0.1", RootCAs: roots}},
			},
			Claim: protocol.Claim{
				Peer: protocol.Peer{Kind: protocol.KindCaller, Name: "alice"},
			},
			Timeout: time.Minute,
		}))
		conn := pkitest.Must(link.Current())
		link.Close()
		if conn.server != s.ID() {
			t.Fatalf("it took the broker for %q", conn.server)
		}
	}
}

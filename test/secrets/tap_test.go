package secrets_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
)

// A tap is a proxy between a test's own broker and its clients. It has the keys of
// both ends, and records what they send each other inside TLS.
type tap struct {
	listener net.Listener
	broker   string
	own      tls.Certificate
	roots    *x509.CertPool
	parties  map[string]tls.Certificate // By common name.

	mu      sync.Mutex
	streams []*bytes.Buffer // One for each direction of each connection.
}

func loadPair(t *testing.T, certFile, keyFile string) tls.Certificate {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		t.Fatal(err)
	}
	return pair
}

// startTap relays to the broker at address, whose certificate is own.
func startTap(t *testing.T, address, caFile string, own tls.Certificate, parties ...tls.Certificate) *tap {
	p := &tap{broker: address, own: own, roots: x509.NewCertPool(), parties: map[string]tls.Certificate{}}
	ca, err := os.ReadFile(caFile)
	if err != nil || !p.roots.AppendCertsFromPEM(ca) {
		t.Fatalf("%s: %v", caFile, err)
	}
	for _, pair := range parties {
		p.parties[pair.Leaf.Subject.CommonName] = pair
	}
	p.listener, err = net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.listener.Close() })
	go func() {
		for {
			party, err := p.listener.Accept()
			if err != nil {
				return
			}
			go p.relay(party)
		}
	}()
	return p
}

// relay follows NATS: the server sends one line, and then TLS begins. A failure
// closes the connection, which the client reports.
func (p *tap) relay(party net.Conn) {
	defer party.Close()
	broker, err := net.Dial("tcp", p.broker)
	if err != nil {
		return
	}
	defer broker.Close()
	info, err := bufio.NewReader(broker).ReadBytes('\n')
	if err != nil {
		return
	}
	if _, err := io.MultiWriter(p.stream(), party).Write(info); err != nil {
		return
	}
	near := tls.Server(party, &tls.Config{Certificates: []tls.Certificate{p.own}, ClientAuth: tls.RequireAnyClientCert})
	if near.Handshake() != nil {
		return
	}
	pair := p.parties[near.ConnectionState().PeerCertificates[0].Subject.CommonName]
	far := tls.Client(broker, &tls.Config{
		Certificates: []tls.Certificate{pair}, RootCAs: p.roots, ServerName: "127.0.0.1",
	})
	go func() {
		_, _ = io.Copy(io.MultiWriter(p.stream(), far), near)
		far.Close()
	}()
	_, _ = io.Copy(io.MultiWriter(p.stream(), near), far)
}

type tapped struct {
	mu   *sync.Mutex
	data *bytes.Buffer
}

func (s tapped) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.data.Write(b)
}

func (p *tap) stream() io.Writer {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streams = append(p.streams, new(bytes.Buffer))
	return tapped{&p.mu, p.streams[len(p.streams)-1]}
}

// recording returns all that has passed so far.
func (p *tap) recording() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	var all []byte
	for _, s := range p.streams {
		all = slices.Concat(all, s.Bytes(), []byte("\n"))
	}
	return all
}

package broker

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
)

// handshakeLevels receives the level of each log line about a client's TLS handshake.
type handshakeLevels chan string

func (levels handshakeLevels) Write(line []byte) (int, error) {
	var entry struct{ Level, Message string }
	err := json.Unmarshal(line, &entry)
	if strings.Contains(entry.Message, "TLS handshake error") {
		levels <- entry.Level
	}
	return len(line), err
}

// A client that dials a pool hangs up on the other brokers when the first one answers.
func TestAClientThatHangsUpInItsHandshakeIsNoError(t *testing.T) {
	t.Parallel()
	r, levels := newTestCluster(t)[0], make(handshakeLevels, 10)
	r.Broker = pkitest.Must(StartWith(t.Context(), testConfig(t, r.dir, r.settings...), zerolog.New(levels), nil))
	defer r.Close()
	trusting := r.endpoint(protocol.Peer{Kind: protocol.KindCaller, Name: "op"}).TLS

	for name, c := range map[string]struct {
		act   func(*net.TCPConn)
		level string
	}{
		"it closes": {func(*net.TCPConn) {}, "debug"},
		"it resets": {func(socket *net.TCPConn) { _ = socket.SetLinger(0) }, "debug"},
		"it closes within a record": {func(socket *net.TCPConn) {
			pkitest.Must(socket.Write([]byte{22, 3, 1, 0, 100, 1}))
		}, "debug"},
		"it refuses the broker's certificate": {func(socket *net.TCPConn) {
			_ = tls.Client(socket, &tls.Config{ServerName: trusting.ServerName, RootCAs: x509.NewCertPool()}).Handshake()
		}, "error"},
	} {
		socket := pkitest.Must(net.Dial("tcp", r.Address())).(*net.TCPConn)
		pkitest.Must(bufio.NewReader(socket).ReadString('\n'))
		c.act(socket)
		socket.Close()
		select {
		case level := <-levels:
			if level != c.level {
				t.Errorf("%s: the broker logs that as %s, want %s", name, level, c.level)
			}
		case <-time.After(time.Minute):
			t.Fatalf("%s: the broker logs nothing", name)
		}
	}
}

// The broker warns once that it sheds clients, but not that its start is slow.
func TestAShedHandshakeIsNoError(t *testing.T) {
	levels := make(handshakeLevels, 1)
	for err, want := range map[error]string{errShed: "debug", errStillStarting: "error"} {
		serverLog{log: zerolog.New(levels)}.Errorf("TLS handshake error: %v", err)
		if got := <-levels; got != want {
			t.Errorf("%v: logged as %s, want %s", err, got, want)
		}
	}
}

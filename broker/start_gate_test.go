package broker

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"

	"example.org/muster/internal/testkit/pkitest"
)

func TestAStartingBrokerConnectsThoughEarlyLoginsTookEveryPlace(t *testing.T) {
	t.Parallel()
	const places = 4
	for name, config := range map[string]*tls.Config{"plain": nil, "TLS": {}} {
		t.Run(name, func(t *testing.T) {
			auth, opts := newAuthenticator(nil, zerolog.Nop()), baseOptions(t.TempDir())
			opts.Host, opts.Port, opts.MaxConn = "127.0.0.1", server.RANDOM_PORT, places
			opts.TLSConfig = auth.handshakes.wrap(config)
			s := pkitest.Must(startNATSServer(t.Context(), opts, auth, zerolog.Nop(), nil))
			defer s.close()
			defer auth.stopAccepting()
			for range places {
				conn := pkitest.Must(net.Dial("tcp", s.Addr().String()))
				defer conn.Close()
				pkitest.Must(bufio.NewReader(conn).ReadString('\n'))
				if config == nil {
					fmt.Fprint(conn, "CONNECT {}\r\nPING\r\n")
				} else {
					go tls.Client(conn, &tls.Config{ServerName: "broker"}).Handshake() //nolint:errcheck // It is refused.
				}
			}
			eventually(t, fmt.Sprint(places), func() string { return fmt.Sprint(s.NumClients()) })
			if _, err := s.connect(fleetAccount); err != nil {
				t.Error(err)
			}
		})
	}
}

package fleettest

import (
	"crypto/tls"
	"net"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"

	"example.org/muster/internal/config"
)

// StartStockServer runs a plain NATS server in the broker's place, until the test ends.
func (f *Fleet) StartStockServer() {
	f.t.Helper()
	cfg, err := config.Load(config.Options{Role: config.Broker, File: f.BrokerConfig()})
	Check(f.t, err)
	pair, err := tls.LoadX509KeyPair(config.BrokerTLSCert.Get(cfg), config.BrokerTLSKey.Get(cfg))
	Check(f.t, err)
	host, port, err := net.SplitHostPort(f.Address())
	Check(f.t, err)
	options := server.Options{
		Host:       host,
		NoSigs:     true,
		TLSTimeout: 30,
		TLSConfig:  &tls.Config{Certificates: []tls.Certificate{pair}},
	}
	options.Port, err = strconv.Atoi(port)
	Check(f.t, err)
	stock, err := server.NewServer(&options)
	Check(f.t, err)
	stock.Start()
	f.t.Cleanup(stock.Shutdown)
}

package enrol

import (
	"fmt"
	"net"
	"strings"
)

// settings builds the text of a configuration file.
type settings struct{ strings.Builder }

func newSettings(header string) *settings {
	s := &settings{}
	s.WriteString(header + "\n")
	return s
}

func (s *settings) set(key, value string) { fmt.Fprintf(s, "%s = %s\n", key, value) }

func (s *settings) bytes() []byte { return []byte(s.String()) }

// connect adds the settings that both nodes and clients need to reach the brokers.
func (s *settings) connect(brokers []string, cert, key string) {
	s.set("securityprovider", "x509")
	s.set("plugin.x509.cert", cert)
	s.set("plugin.x509.key", key)
	s.set("plugin.x509.node_ca", nodeCAFile)
	s.set("plugin.x509.caller_ca", callerCAFile)
	for i, address := range brokers {
		host, port, _ := net.SplitHostPort(address) // BrokerAddress has validated each address.
		s.set(fmt.Sprintf("plugin.nats.pool.%d.host", i+1), host)
		s.set(fmt.Sprintf("plugin.nats.pool.%d.port", i+1), port)
	}
	if len(brokers) > 1 {
		s.set("plugin.nats.randomize", "true")
	}
}

package broker

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"example.org/muster/broker/internal/access"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
)

// A cluster is the configuration of the brokers that share their state with this
// one.
type cluster struct {
	accessControl *access.Controller
	// name does not depend on the state directory, so a broker that has lost its
	// disk rejoins as the same member.
	name    string
	host    string
	port    int
	members []*url.URL
}

const maxReplicas = 5 // JetStream's limit.

// newCluster returns nil for a standalone broker.
func newCluster(cfg *config.Config, accessControl *access.Controller) (*cluster, error) {
	const key = config.BrokerClusterMembers
	if len(key.Get(cfg)) == 0 {
		return nil, nil
	}
	c := &cluster{
		accessControl: accessControl,
		host:          config.BrokerClusterHost.Get(cfg),
		port:          config.BrokerClusterPort.Get(cfg),
	}
	c.name = config.Identity.Get(cfg) + ":" + strconv.Itoa(c.port)
	for _, member := range key.Get(cfg) {
		if _, _, err := net.SplitHostPort(member); err != nil {
			member = net.JoinHostPort(strings.Trim(member, "[]"), strconv.Itoa(c.port))
		}
		if slices.ContainsFunc(c.members, func(u *url.URL) bool { return strings.EqualFold(u.Host, member) }) {
			return nil, fmt.Errorf("%s: %s lists %s twice", cfg.Source(key), key, member)
		}
		c.members = append(c.members, &url.URL{Scheme: "nats-route", Host: member})
	}
	switch {
	case len(c.members) != 3 && len(c.members) != maxReplicas:
		return nil, fmt.Errorf("%s: %s lists %d brokers; list three or five, this one included",
			cfg.Source(key), key, len(c.members))
	case !slices.ContainsFunc(c.members, func(u *url.URL) bool { return u.Port() == strconv.Itoa(c.port) }):
		return nil, fmt.Errorf("%s: no member has this broker's broker.cluster.port, %d; list this one too",
			cfg.Source(key), c.port)
	case accessControl.Credential() == nil || config.BrokerNodeCA.Get(cfg) == "":
		return nil, fmt.Errorf("%s: brokers know each other by their certificates, "+
			"so a cluster needs broker.tls.cert, broker.tls.key and broker.node_ca", cfg.Source(key))
	}
	return c, nil
}

func (c *cluster) configure(opts *server.Options) {
	own := func() *tls.Certificate { return &c.accessControl.Credential().Pair().Certificate }
	opts.Routes = c.members
	opts.Cluster = server.ClusterOpts{
		Name: "muster", Host: c.host, Port: c.port, NoAdvertise: true,
		TLSTimeout: handshakeTimeout.Seconds(), AuthTimeout: handshakeTimeout.Seconds(),
		PingInterval: routePingInterval, MaxPingsOut: routeMaxPingsOut,
		Compression: server.CompressionOpts{Mode: server.CompressionOff},
		// This configuration is used for both ends of a route, and verify checks the
		// peer at each.
		TLSConfig: &tls.Config{
			MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
			GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own(), nil },
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own(), nil },
			ClientAuth:           tls.RequireAnyClientCert,
			InsecureSkipVerify:   true, //nolint:gosec // VerifyConnection checks the chain and the name.
			VerifyConnection:     c.verify,
		},
	}
	opts.CustomRouterAuthentication = c
}

// verify accepts a broker certificate that names a member's host. The name must be
// checked because some CAs, such as Puppet's, make every certificate valid for a
// server.
func (c *cluster) verify(state tls.ConnectionState) error {
	holder, err := c.accessControl.Trust().Verify(pki.Broker, state.PeerCertificates)
	if err != nil {
		return fmt.Errorf("not a broker's certificate: %w", err)
	}
	for _, member := range c.members {
		if state.PeerCertificates[0].VerifyHostname(member.Hostname()) == nil {
			return nil
		}
	}
	return fmt.Errorf("the certificate of %s names no host in broker.cluster.members", holder.Name)
}

// Check implements server.Authentication for routes.
func (c *cluster) Check(route server.ClientAuthentication) bool {
	state := route.GetTLSConnectionState()
	return state != nil && c.verify(*state) == nil
}

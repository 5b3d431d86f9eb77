package config

import (
	"errors"
	"strings"
)

// The keys that programs read. Their declarations below describe them.
const (
	Connector         Choice   = "connector"
	ConnectionTimeout Duration = "connection_timeout"
	NATSRandomize     Bool     = "plugin.nats.randomize"
)

func connectionKeys() []declaration {
	const both = Node | Client
	broker := NATSPool.anyMember()
	return []declaration{
		{
			Key:     Connector,
			Restart: always,
			Roles:   both,
			Choices: []string{"nats", "activemq", "rabbitmq", "redis"},
			Default: "nats",
			Doc:     "The middleware. All but `nats` speak MCollective's own protocol.",
		},
		{Key: ConnectionTimeout, Roles: Client, Default: "3s", Check: checkPositiveTime,
			Doc: "The longest that `mco` waits for a broker. With NATS, it fails at once if each refuses the connection."},
		{Key: NATSPool.size(), When: onNATS, Restart: always, Roles: both,
			Doc: "Use only the brokers numbered up to this. Without it, all are used."},
		{Key: broker.Host(), When: onNATS, Restart: always, Roles: both, Check: checkHost, Doc: "A broker's name or address."},
		{Key: broker.Port(), When: onNATS, Restart: always, Roles: both, Default: "4222", Doc: "Its port."},
		{Key: broker.User(), When: onNATS, Restart: always, Roles: both, Doc: "The login, where the broker takes passwords."},
		{Key: broker.Password(), When: onNATS, Restart: always, Roles: both, Secret: true, Doc: "Its password."},
		{Key: broker.SSL(), When: onNATS, Restart: always, Roles: both, Doc: "Whether to use TLS."},
		{
			Key:     broker.SSLCA(),
			When:    onNATS,
			Restart: always,
			Roles:   both,
			Doc:     "The CAs that the broker's certificate is checked against.",
		},
		{Key: broker.SSLCert(), When: onNATS, Restart: always, Roles: both, Doc: "The certificate to present to the broker."},
		{Key: broker.SSLKey(), When: onNATS, Restart: always, Roles: both, Doc: "Its private key."},
		{Key: Text("plugin.nats.pool.N.ssl.fallback"), Retired: "TLS is always verified"},
		{Key: NATSRandomize, When: onNATS, Restart: always, Roles: both, Default: "false",
			Doc: "Try the brokers in random order, which spreads nodes over a cluster."},
	}
}

func checkHost(s string) error {
	if strings.ContainsAny(s, "/@, \t") || strings.Count(s, ":") == 1 {
		return errors.New("must be one name or address alone; the port has a key of its own")
	}
	return nil
}

package config

import (
	"slices"
	"strings"
)

// LegacyConnector returns the MCollective middleware in use, or "" for none.
func (c *Config) LegacyConnector() string {
	if connector := c.String("connector"); connector != "nats" {
		return connector
	}
	if c.role != Node {
		return ""
	}
	return strings.TrimSuffix(c.String("legacy.connector"), "none")
}

func legacyKeys() []Key {
	const (
		both      = Node | Client
		addressed = "on NATS each target is addressed by name"
		roster    = "on NATS the broker's roster takes the place of registration; see `mco nodes`"
	)
	used := func(c *Config) bool { return c.LegacyConnector() != "" }
	return slices.Concat([]Key{
		{Name: "legacy.connector", Kind: Choice, Roles: Node, Choices: []string{"none", "activemq", "rabbitmq", "redis"}, Default: "none",
			Doc: "With `connector = nats`, the middleware that the node listens on as well."},
		{Name: "legacy.securityprovider", Kind: Choice, Roles: both, Choices: []string{"psk", "ssl"}, Default: "`securityprovider` if set, else `psk`",
			Derive: func(c *Config) string {
				if c.IsSet("securityprovider") {
					return c.String("securityprovider")
				}
				return "psk"
			},
			Doc: "How messages are signed on MCollective's middleware."},
		{Name: "legacy.psk", Roles: both, Secret: true, Doc: "The shared key there, if it is not `plugin.psk`."},
		{Name: "legacy.ruby", Kind: Path, Roles: both,
			Doc: "The Ruby that runs agents and reads `.ddl` files. Without it, Puppet's own if it is there, else the one on the `PATH`."},
		{Name: "plugin.ssl_serializer", Kind: Choice, Roles: both, Choices: []string{"marshal", "yaml"}, Default: "marshal",
			Doc: "The format of messages under `ssl`."},
		{Name: "direct_addressing", Kind: Bool, Roles: both, Default: "true", Retired: addressed, Unless: used,
			Doc: "Whether requests may be sent to single nodes. Without it they are broadcast, with the targets' names."},
		{Name: "direct_addressing_threshold", Kind: Int, Roles: Client, Default: "10", Retired: addressed, Unless: used,
			Doc: "More targets than this get one broadcast that names them."},
		{Name: "registration", Kind: Choice, Roles: Node, Choices: []string{"agentlist", "meta", "redis"}, Default: "agentlist", Retired: roster, Unless: used,
			Doc: "What a node announces: its agents; those with its facts, classes and collectives; or the same as keys in Redis."},
		{Name: "registerinterval", Kind: Duration, Roles: Node, Default: "0", Retired: roster, Unless: used,
			Doc: "How often it does so; 0 is never."},
		{Name: "registration_collective", Roles: Node, Check: checkName, Retired: roster, Unless: used,
			Doc: "The collective that it announces itself in, if not the main one."},
		{Name: "registration_splay", Kind: Bool, Roles: Node, Default: "false", Retired: roster, Unless: used,
			Doc: "Delay the first announcement by up to one interval."},

		{Name: "plugin.redis.host", Roles: both, Default: "localhost", Check: checkHost, Doc: "The Redis server."},
		{Name: "plugin.redis.port", Kind: Port, Roles: both, Default: "6379", Doc: "Its port."},
		{Name: "plugin.redis.db", Kind: Int, Roles: both, Default: "1", Doc: "The database for registrations."},
		{Name: "plugin.redis.password", Roles: both, Secret: true, Doc: "Its password, if it has one."},

		{Name: "plugin.activemq.priority", Kind: Int, Roles: both, Default: "0", Doc: "The priority of messages, if above 0."},
		{Name: "plugin.rabbitmq.use_reply_exchange", Kind: Bool, Roles: Client, Default: "false",
			Doc: "Take replies from the exchange `mcollective_reply` instead of a temporary queue."},

		{Name: "plugin.ssl.enforce_ttl", Retired: "a request's signed time and ttl are always enforced"},
		{Name: "plugin.aes.*", Retired: "aes_security is not supported; use ssl, with TLS to the middleware, or x509 on NATS"},
		{Name: "plugin.rpc.graph", Retired: "`mco ping --graph` draws the graph"},
		{Name: "plugin.nats.user", Retired: "use plugin.nats.pool.N.user"},
		{Name: "plugin.nats.pass", Secret: true, Retired: "use plugin.nats.pool.N.password"},
		{Name: "plugin.nats.credentials", Retired: "brokers take a certificate, or plugin.nats.pool.N.user and password"},
		{Name: "plugin.choria.middleware_hosts", Retired: "list the brokers as plugin.nats.pool.N.host and port"},
		{Name: "plugin.choria.use_srv", Retired: "list the brokers as plugin.nats.pool.N.host and port"},
		{Name: "plugin.choria.srv_domain", Retired: "list the brokers as plugin.nats.pool.N.host and port"},
	}, stompKeys("activemq", "mcollective"), stompKeys("rabbitmq", "/"))
}

func stompKeys(connector, vhost string) []Key {
	const backoff = "the delay doubles from initial_reconnect_delay to max_reconnect_delay"
	env := "MCOLLECTIVE_" + strings.ToUpper(connector) + "_POOL{N}_SSL_"
	keys := []Key{
		{Name: "pool.size", Kind: Int, Doc: "Use only the servers numbered up to this.",
			Retired: "neither connector nor, on a node, legacy.connector is " + connector,
			Unless:  func(c *Config) bool { return c.LegacyConnector() == connector }},
		{Name: "pool.N.host", Check: checkHost, Doc: "A server's name or address."},
		{Name: "pool.N.port", Kind: Port, Default: "61613", Doc: "Its STOMP port."},
		{Name: "pool.N.user", Env: "STOMP_USER", Doc: "The login."},
		{Name: "pool.N.password", Env: "STOMP_PASSWORD", Secret: true, Doc: "Its password."},
		{Name: "pool.N.ssl", Kind: Bool, Default: "false", Doc: "Whether to use TLS."},
		{Name: "pool.N.ssl.ca", Kind: CommaPaths, Doc: "The CAs that the server's certificate is checked against. TLS needs it."},
		{Name: "pool.N.ssl.cert", Kind: Path, Env: env + "CERT", Doc: "The certificate to present."},
		{Name: "pool.N.ssl.key", Kind: Path, Env: env + "KEY", Doc: "Its private key."},
		{Name: "pool.N.ssl.ciphers", Retired: "TLS 1.2 or later is used, with Go's choice of ciphers"},
		{Name: "pool.N.ssl.fallback", Kind: Bool, Retired: "TLS is always verified, so set ssl.ca",
			Unless: func(c *Config) bool {
				return !slices.ContainsFunc(c.Pool("plugin."+connector+".pool"), func(member string) bool { return c.Bool(member + ".ssl.fallback") })
			},
			Doc: "Only `false` works."},
		{Name: "randomize", Kind: Bool, Default: "false", Doc: "Try the servers in random order."},
		{Name: "vhost", Default: vhost, Doc: "The virtual host."},
		{Name: "base64", Kind: Bool, Default: "false", Doc: "Encode whole messages in Base64."},
		{Name: "agents_multiplex", Kind: Bool, Default: "false", Doc: "Broadcast to one destination for all agents."},
		{Name: "heartbeat_interval", Kind: Duration, Default: "0", Doc: "How often both ends show that they are alive; 0 is never."},
		{Name: "max_hbread_fails", Kind: Int, Default: "2", Doc: "How many heartbeats in a row the server may miss."},
		{Name: "stomp_1_0_fallback", Kind: Bool, Default: "true", Doc: "Accept a server that speaks only STOMP 1.0."},
		{Name: "connect_timeout", Kind: Duration, Default: "30", Doc: "How long one attempt to connect may take."},
		{Name: "initial_reconnect_delay", Kind: Duration, Default: "0.01", Doc: "The first pause before connecting again."},
		{Name: "max_reconnect_delay", Kind: Duration, Default: "30", Doc: "The longest such pause."},
		{Name: "prompt_password", Kind: Bool, Default: "false", Doc: "Have `mco` ask for a password that the pool lacks."},
		{Name: "prompt_user", Retired: "set the pool's user, or STOMP_USER"},
		{Name: "back_off_multiplier", Retired: backoff},
		{Name: "use_exponential_back_off", Retired: backoff},
		{Name: "max_reconnect_attempts", Retired: "a node tries for ever, and mco for connection_timeout"},
		{Name: "backup", Retired: "the pool's next server is tried as soon as one fails"},
		{Name: "timeout", Retired: "connect_timeout bounds connecting"},
		{Name: "max_hbrlck_fails", Retired: "max_hbread_fails alone decides when a server is gone"},
	}
	for i := range keys {
		keys[i].Name, keys[i].Roles = "plugin."+connector+"."+keys[i].Name, Node|Client
	}
	return keys
}

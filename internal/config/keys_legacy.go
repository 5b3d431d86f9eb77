package config

import (
	"slices"
	"strings"
)

// The keys that programs read. Their declarations below describe them.
const (
	LegacyConnector           Choice   = "legacy.connector"
	LegacySecurityProvider    Choice   = "legacy.securityprovider"
	LegacyPSK                 Text     = "legacy.psk"
	LegacyRuby                Path     = "legacy.ruby"
	SSLSerializer             Choice   = "plugin.ssl_serializer"
	DirectAddressing          Bool     = "direct_addressing"
	DirectAddressingThreshold Int      = "direct_addressing_threshold"
	Registration              Choice   = "registration"
	RegisterInterval          Duration = "registerinterval"
	RegistrationCollective    Text     = "registration_collective"
	RegistrationSplay         Bool     = "registration_splay"
	RedisHost                 Text     = "plugin.redis.host"
	RedisPort                 Port     = "plugin.redis.port"
	RedisDB                   Int      = "plugin.redis.db"
	RedisPassword             Text     = "plugin.redis.password"
	ActiveMQPriority          Int      = "plugin.activemq.priority"
	RabbitMQUseReplyExchange  Bool     = "plugin.rabbitmq.use_reply_exchange"
)

// LegacyConnector returns the MCollective middleware in use, or "" for none.
func (c *Config) LegacyConnector() string {
	if connector := Connector.Get(c); connector != "nats" {
		return connector
	}
	if c.role != Node {
		return ""
	}
	return strings.TrimSuffix(LegacyConnector.Get(c), "none")
}

// RedisAddress returns the host and port of the Redis server.
func (c *Config) RedisAddress() string { return address(c, RedisHost, RedisPort) }

func legacyKeys() []declaration {
	const (
		both      = Node | Client
		addressed = "on NATS each target is addressed by name"
		roster    = "on NATS the broker's roster takes the place of registration; see `mco nodes`"
	)
	return slices.Concat([]declaration{
		{
			Key:     LegacyConnector,
			Restart: always,
			Roles:   Node,
			Choices: []string{"none", "activemq", "rabbitmq", "redis"},
			Default: "none",
			Doc:     "With `connector = nats`, the middleware that the node listens on as well.",
		},
		{
			Key:     LegacySecurityProvider,
			When:    onLegacy,
			Restart: always,
			Roles:   both,
			Choices: []string{"psk", "ssl"},
			Default: "`securityprovider` if set, else `psk`",
			Derive: func(c *Config) string {
				if c.IsSet(SecurityProvider) {
					return SecurityProvider.Get(c)
				}
				return "psk"
			},
			Doc: "How messages are signed on MCollective's middleware.",
		},
		{
			Key:     LegacyPSK,
			When:    onLegacy,
			Restart: always,
			Roles:   both,
			Secret:  true,
			Doc:     "The shared key there, if it is not `plugin.psk`.",
		},
		{
			Key: LegacyRuby, Restart: always, Roles: both,
			Doc: "The Ruby that runs agents and reads `.ddl` files. " +
				"Without it, Puppet's own if it is there, else the one on the `PATH`.",
		},
		{Key: SSLSerializer, When: onLegacy, Restart: withLegacy, Roles: both, Choices: []string{"marshal", "yaml"}, Default: "marshal",
			Doc: "The format of messages under `ssl`."},
		{
			Key: DirectAddressing, Roles: both, Default: "true", Retired: addressed, Unless: onLegacy,
			Doc: "Whether requests may be sent to single nodes. " +
				"Without it they are broadcast, with the targets' names.",
		},
		{Key: DirectAddressingThreshold, Roles: Client, Default: "10", Retired: addressed, Unless: onLegacy,
			Doc: "More targets than this get one broadcast that names them."},
		{
			Key:     Registration,
			Restart: always,
			Roles:   Node,
			Choices: []string{"agentlist", "meta", "redis"},
			Default: "agentlist",
			Retired: roster,
			Unless:  onLegacy,
			Doc: "What a node announces: its agents; those with its facts, classes and collectives; " +
				"or the same as keys in Redis.",
		},
		{Key: RegisterInterval, Restart: always, Roles: Node, Default: "0", Retired: roster, Unless: onLegacy,
			Doc: "How often it does so; 0 is never."},
		{Key: RegistrationCollective, Restart: always, Roles: Node, Check: checkName, Retired: roster, Unless: onLegacy,
			Doc: "The collective that it announces itself in, if not the main one."},
		{Key: RegistrationSplay, Restart: always, Roles: Node, Default: "false", Retired: roster, Unless: onLegacy,
			Doc: "Delay the first announcement by up to one interval."},

		{
			Key:     RedisHost,
			When:    onConnector("redis"),
			Restart: always,
			Roles:   both,
			Default: "localhost",
			Check:   checkHost,
			Doc:     "The Redis server.",
		},
		{Key: RedisPort, When: onConnector("redis"), Restart: always, Roles: both, Default: "6379", Doc: "Its port."},
		{Key: RedisDB, When: onConnector("redis"), Restart: always, Roles: both, Default: "1", Doc: "The database for registrations."},
		{Key: RedisPassword, When: onConnector("redis"), Restart: always, Roles: both, Secret: true, Doc: "Its password, if it has one."},

		{
			Key:     ActiveMQPriority,
			When:    onConnector("activemq"),
			Restart: always,
			Roles:   both,
			Default: "0",
			Doc:     "The priority of messages, if above 0.",
		},
		{Key: RabbitMQUseReplyExchange, When: onConnector("rabbitmq"), Roles: Client, Default: "false",
			Doc: "Take replies from the exchange `mcollective_reply` instead of a temporary queue."},

		{Key: Text("plugin.ssl.enforce_ttl"), Retired: "a request's signed time and ttl are always enforced"},
		{
			Key:     Text("plugin.aes.*"),
			Retired: "aes_security is not supported; use ssl, with TLS to the middleware, or x509 on NATS",
		},
		{Key: Text("plugin.rpc.graph"), Retired: "`mco ping --graph` draws the graph"},
		{Key: Text("plugin.nats.user"), Retired: "use plugin.nats.pool.N.user"},
		{Key: Text("plugin.nats.pass"), Secret: true, Retired: "use plugin.nats.pool.N.password"},
		{
			Key:     Text("plugin.nats.credentials"),
			Retired: "brokers take a certificate, or plugin.nats.pool.N.user and password",
		},
		{Key: Text("plugin.choria.middleware_hosts"), Retired: "list the brokers as plugin.nats.pool.N.host and port"},
		{Key: Text("plugin.choria.use_srv"), Retired: "list the brokers as plugin.nats.pool.N.host and port"},
		{Key: Text("plugin.choria.srv_domain"), Retired: "list the brokers as plugin.nats.pool.N.host and port"},
	}, stompKeys("activemq", "mcollective"), stompKeys("rabbitmq", "/"))
}

// Stomp is the family of keys of ActiveMQ or RabbitMQ. Its value is their prefix.
type Stomp string

// StompOf returns the keys of the connector activemq or rabbitmq.
func StompOf(connector string) Stomp { return Stomp("plugin." + connector) }

func (s Stomp) Pool() Pool                      { return Pool(s + ".pool") }
func (s Stomp) Randomize() Bool                 { return Bool(s + ".randomize") }
func (s Stomp) VirtualHost() Text               { return Text(s + ".vhost") }
func (s Stomp) Base64() Bool                    { return Bool(s + ".base64") }
func (s Stomp) AgentsMultiplex() Bool           { return Bool(s + ".agents_multiplex") }
func (s Stomp) HeartbeatInterval() Duration     { return Duration(s + ".heartbeat_interval") }
func (s Stomp) MaxHeartbeatReadFails() Int      { return Int(s + ".max_hbread_fails") }
func (s Stomp) Stomp10Fallback() Bool           { return Bool(s + ".stomp_1_0_fallback") }
func (s Stomp) ConnectTimeout() Duration        { return Duration(s + ".connect_timeout") }
func (s Stomp) InitialReconnectDelay() Duration { return Duration(s + ".initial_reconnect_delay") }
func (s Stomp) MaxReconnectDelay() Duration     { return Duration(s + ".max_reconnect_delay") }
func (s Stomp) PromptPassword() Bool            { return Bool(s + ".prompt_password") }

func stompKeys(connector, vhost string) []declaration {
	const backoff = "the delay doubles from initial_reconnect_delay to max_reconnect_delay"
	env := "MCOLLECTIVE_" + strings.ToUpper(connector) + "_POOL{N}_SSL_"
	s := StompOf(connector)
	server := s.Pool().anyMember()
	keys := []declaration{
		{Key: s.Pool().size(), Doc: "Use only the servers numbered up to this.",
			Retired: "neither connector nor, on a node, legacy.connector is " + connector,
			Unless:  onConnector(connector)},
		{Key: server.Host(), Check: checkHost, Doc: "A server's name or address."},
		{Key: server.Port(), Default: "61613", Doc: "Its STOMP port."},
		{Key: server.User(), Env: "STOMP_USER", Doc: "The login."},
		{Key: server.Password(), Env: "STOMP_PASSWORD", Secret: true, Doc: "Its password."},
		{Key: server.SSL(), Default: "false", Doc: "Whether to use TLS."},
		{Key: server.SSLCA(), Doc: "The CAs that the server's certificate is checked against. TLS needs it."},
		{Key: server.SSLCert(), Env: env + "CERT", Doc: "The certificate to present."},
		{Key: server.SSLKey(), Env: env + "KEY", Doc: "Its private key."},
		{Key: Text(s + ".pool.N.ssl.ciphers"), Retired: "TLS 1.2 or later is used, with Go's choice of ciphers"},
		{
			Key: Bool(s + ".pool.N.ssl.fallback"), Retired: "TLS is always verified, so set ssl.ca",
			Unless: func(c *Config) bool {
				return !slices.ContainsFunc(s.Pool().Members(c), func(m Member) bool {
					return Bool(m + ".ssl.fallback").Get(c)
				})
			},
			Doc: "Only `false` works.",
		},
		{Key: s.Randomize(), Default: "false", Doc: "Try the servers in random order."},
		{Key: s.VirtualHost(), Default: vhost, Doc: "The virtual host."},
		{Key: s.Base64(), Default: "false", Doc: "Encode whole messages in Base64."},
		{Key: s.AgentsMultiplex(), Default: "false", Doc: "Broadcast to one destination for all agents."},
		{Key: s.HeartbeatInterval(), Default: "0", Doc: "How often both ends show that they are alive; 0 is never."},
		{Key: s.MaxHeartbeatReadFails(), Default: "2", Doc: "How many heartbeats in a row the server may miss."},
		{Key: s.Stomp10Fallback(), Default: "true", Doc: "Accept a server that speaks only STOMP 1.0."},
		{Key: s.ConnectTimeout(), Default: "30", Doc: "How long one attempt to connect may take."},
		{Key: s.InitialReconnectDelay(), Default: "0.01", Doc: "The first pause before connecting again."},
		{Key: s.MaxReconnectDelay(), Default: "30", Doc: "The longest such pause."},
		{Key: s.PromptPassword(), Default: "false", Doc: "Have `mco` ask for a password that the pool lacks."},
		{Key: Text(s + ".prompt_user"), Retired: "set the pool's user, or STOMP_USER"},
		{Key: Text(s + ".back_off_multiplier"), Retired: backoff},
		{Key: Text(s + ".use_exponential_back_off"), Retired: backoff},
		{Key: Text(s + ".max_reconnect_attempts"), Retired: "a node tries for ever, and mco for connection_timeout"},
		{Key: Text(s + ".backup"), Retired: "the pool's next server is tried as soon as one fails"},
		{Key: Text(s + ".timeout"), Retired: "connect_timeout bounds connecting"},
		{Key: Text(s + ".max_hbrlck_fails"), Retired: "max_hbread_fails alone decides when a server is gone"},
	}
	for i := range keys {
		keys[i].Roles, keys[i].Restart = Node|Client, always
	}
	return usedWhen(onConnector(connector), keys)
}

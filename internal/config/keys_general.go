package config

import (
	"cmp"
	"errors"
	"os"
)

// The keys that programs read. Their declarations below describe them.
const (
	Identity         Text   = "identity"
	Collectives      List   = "collectives"
	MainCollective   Text   = "main_collective"
	StateDir         Path   = "statedir"
	SecurityProvider Choice = "securityprovider"
	BrokerEmbedded   Bool   = "broker.embedded"
)

func generalKeys() []declaration {
	return []declaration{
		{Key: Identity, Restart: refusesReload, Default: "the host's name", Check: checkName,
			Derive: func(*Config) string { name, _ := os.Hostname(); return name },
			Doc:    "The name that this host goes by: letters, digits and `_ . -`."},
		{
			Key:     Collectives,
			Restart: refusesReload,
			Roles:   Node | Client,
			Check:   checkName,
			Default: "`main_collective`, else `mcollective`",
			Derive: func(c *Config) string {
				if c.IsSet(MainCollective) {
					return MainCollective.Get(c)
				}
				return "mcollective"
			},
			Doc: "The collectives that a node belongs to.",
		},
		{Key: MainCollective, Roles: Node | Client, Check: checkName, Default: "the first of `collectives`",
			Derive: func(c *Config) string { return cmp.Or(Collectives.Get(c)...) },
			Doc:    "The collective that `mco` addresses without `-T`."},
		{Key: StateDir, Restart: refusesReload, Roles: Node | Broker, Default: "`/var/lib/muster`",
			Derive: func(*Config) string { return DefaultStateDir() },
			Doc:    "Where a daemon keeps its state. Two daemons cannot share one."},
		{Key: SecurityProvider, When: usesSecurityProvider, Restart: withLegacy, Choices: []string{"x509", "psk", "sshkey", "ssl"}, Default: "x509",
			Doc: "How requests and replies are signed."},
		{Key: BrokerEmbedded, Restart: always, Roles: Node, Default: "false",
			Doc: "Run the broker inside this node."},

		{Key: Text("daemonize"), Retired: "mcod stays in the foreground; run it under a service manager"},
		{Key: Text("threaded"), Retired: "requests are always sent while replies are read"},
		{Key: Text("publish_timeout"), Retired: "every target is sent the request, or is named with the reason"},
		{Key: Text("ssl_cipher"), Retired: "it served aes_security; TLS to the broker encrypts instead"},
		{Key: Text("topicprefix"), Retired: "collectives separate fleets"},
		{Key: Text("topicsep"), Retired: "collectives separate fleets"},
		{Key: Text("queueprefix"), Retired: "collectives separate fleets"},
		{Key: Text("rpchelptemplate"), Retired: "`mco plugin doc --json` gives the descriptions to format as you like"},
		{Key: Text("helptemplatedir"), Retired: "`mco plugin doc --json` gives the descriptions to format as you like"},
	}
}

func checkPositiveTime(s string) error {
	if d, _ := ParseDuration(s); d == 0 {
		return errors.New("must be longer than 0")
	}
	return nil
}

package config

import (
	"cmp"
	"errors"
	"os"
	"runtime"
	"strconv"
	"strings"
)

func generalKeys() []Key {
	return []Key{
		{Name: "identity", Default: "the host's name", Check: checkName,
			Derive: func(*Config) string { name, _ := os.Hostname(); return name },
			Doc:    "The name that this host goes by: letters, digits and `_ . -`."},
		{Name: "collectives", Kind: List, Roles: Node | Client, Check: checkName, Default: "`main_collective`, else `mcollective`",
			Derive: func(c *Config) string {
				if c.IsSet("main_collective") {
					return c.String("main_collective")
				}
				return "mcollective"
			},
			Doc: "The collectives that a node belongs to."},
		{Name: "main_collective", Roles: Node | Client, Check: checkName, Default: "the first of `collectives`",
			Derive: func(c *Config) string { return cmp.Or(c.List("collectives")...) },
			Doc:    "The collective that `mco` addresses without `-T`."},
		{Name: "statedir", Kind: Path, Roles: Node | Broker, Default: "`/var/lib/muster`",
			Derive: func(*Config) string { return DefaultStateDir() },
			Doc:    "Where a daemon keeps its state. Two daemons cannot share one."},
		{Name: "securityprovider", Kind: Choice, Choices: []string{"x509", "psk", "sshkey", "ssl"}, Default: "x509",
			Doc: "How requests and replies are signed."},
		{Name: "broker.embedded", Kind: Bool, Roles: Node, Default: "false",
			Doc: "Run the broker inside this node."},

		{Name: "daemonize", Retired: "mcod stays in the foreground; run it under a service manager"},
		{Name: "threaded", Retired: "requests are always sent while replies are read"},
		{Name: "publish_timeout", Retired: "every target is sent the request, or is named with the reason"},
		{Name: "ssl_cipher", Retired: "it served aes_security; TLS to the broker encrypts instead"},
		{Name: "topicprefix", Retired: "collectives separate fleets"},
		{Name: "topicsep", Retired: "collectives separate fleets"},
		{Name: "queueprefix", Retired: "collectives separate fleets"},
		{Name: "rpchelptemplate", Retired: "`mco plugin doc --json` gives the descriptions to format as you like"},
		{Name: "helptemplatedir", Retired: "`mco plugin doc --json` gives the descriptions to format as you like"},
	}
}

func connectionKeys() []Key {
	const both = Node | Client
	return []Key{
		{Name: "connector", Kind: Choice, Roles: both, Choices: []string{"nats", "activemq", "rabbitmq", "redis"}, Default: "nats",
			Doc: "The middleware. All but `nats` speak MCollective's own protocol."},
		{Name: "connection_timeout", Kind: Duration, Roles: Client, Default: "3s", Check: checkPositiveTime,
			Doc: "How long `mco` tries to reach a broker."},
		{Name: "plugin.nats.pool.size", Kind: Int, Roles: both,
			Doc: "Use only the brokers numbered up to this. Without it, all are used."},
		{Name: "plugin.nats.pool.N.host", Roles: both, Check: checkHost, Doc: "A broker's name or address."},
		{Name: "plugin.nats.pool.N.port", Kind: Port, Roles: both, Default: "4222", Doc: "Its port."},
		{Name: "plugin.nats.pool.N.user", Roles: both, Doc: "The login, where the broker takes passwords."},
		{Name: "plugin.nats.pool.N.password", Roles: both, Secret: true, Doc: "Its password."},
		{Name: "plugin.nats.pool.N.ssl", Kind: Bool, Roles: both, Doc: "Whether to use TLS."},
		{Name: "plugin.nats.pool.N.ssl.ca", Kind: CommaPaths, Roles: both, Doc: "The CAs that the broker's certificate is checked against."},
		{Name: "plugin.nats.pool.N.ssl.cert", Kind: Path, Roles: both, Doc: "The certificate to present to the broker."},
		{Name: "plugin.nats.pool.N.ssl.key", Kind: Path, Roles: both, Doc: "Its private key."},
		{Name: "plugin.nats.pool.N.ssl.fallback", Retired: "TLS is always verified"},
		{Name: "plugin.nats.randomize", Kind: Bool, Roles: both, Default: "false",
			Doc: "Try the brokers in random order, which spreads nodes over a cluster."},
	}
}

func clientKeys() []Key {
	return []Key{
		{Name: "ttl", Kind: Duration, Roles: Client, Default: "60", Check: checkPositiveTime,
			Doc: "How long a request stays valid (`--ttl`)."},
		{Name: "default_online", Kind: Bool, Roles: Client, Default: "false",
			Doc: "Leave down nodes out of every command (`--online`)."},
		{Name: "default_discovery_method", Kind: Choice, Roles: Client, Choices: []string{"roster", "mc", "flatfile", "stdin"}, Default: "roster",
			Doc: "Where targets come from (`--dm`): the broker's roster, a timed broadcast, a file or standard input."},
		{Name: "default_discovery_options", Kind: List, Roles: Client, Accumulates: true,
			Doc: "For `flatfile`, the file of names (`--do`). Repeats add up."},
		{Name: "discovery_timeout", Kind: Duration, Roles: Client, Default: "2s", Check: checkPositiveTime,
			Doc: "How long broadcast discovery collects answers (`--dt`)."},
		{Name: "default_batch_size", Roles: Client, Default: "0", Check: checkAmount,
			Doc: "Call this many nodes at a time, `N` or `N%` (`--batch`); 0 calls all at once."},
		{Name: "default_batch_sleep_time", Kind: Duration, Roles: Client, Default: "1s",
			Doc: "The pause between batches (`--batch-sleep`)."},
		{Name: "rpclimitmethod", Kind: Choice, Roles: Client, Choices: []string{"first", "random"}, Default: "first",
			Doc: "Which nodes `--limit` keeps: the first by identity, or a random choice."},
		{Name: "color", Kind: Bool, Default: "true; false on Windows",
			Derive: func(*Config) string { return strconv.FormatBool(runtime.GOOS != "windows") },
			Doc:    "Use colour on a terminal. `NO_COLOR` also turns it off."},
	}
}

func nodeKeys() []Key {
	return []Key{
		{Name: "ephemeral", Kind: Bool, Roles: Node, Default: "false",
			Doc: "Leave the roster on disconnecting, instead of being listed as down."},
		{Name: "max_ttl", Kind: Duration, Roles: Node, Default: "15m", Check: checkPositiveTime,
			Doc: "The longest life that the node accepts in a request."},
		{Name: "max_queue", Kind: Duration, Roles: Node, Default: "7d",
			Doc: "The longest life that the node accepts in a queued request."},
		{Name: "soft_shutdown", Kind: Bool, Roles: Node, Default: "false",
			Doc: "On being stopped, let running actions finish."},
		{Name: "soft_shutdown_timeout", Kind: Duration, Roles: Node,
			Doc: "The longest that a soft shutdown waits."},
		{Name: "libdir", Kind: Paths, Roles: Node | Client, Accumulates: true,
			Doc: "Directories with external agents in `mcollective/agent/`. Repeats add up, and later directories win."},
		{Name: "agents", Kind: List, Roles: Node, Check: checkName,
			Doc: "If set, only these of the compiled-in agents load, and `rpcutil`. External agents are not affected."},
		{Name: "activate_agents", Kind: Bool, Roles: Node, Default: "true",
			Doc: "Whether agents load unless their own setting says otherwise."},
		{Name: "plugin.AGENT.activate_agent", Kind: Bool, Roles: Node, Default: "`activate_agents`",
			Derive: func(c *Config) string { return c.String("activate_agents") },
			Doc:    "Whether this agent loads."},

		{Name: "rpcauthorization", Kind: Bool, Roles: Node, Default: "true",
			Doc: "Check each request against the files in `policies/`."},
		{Name: "rpcauthprovider", Kind: Choice, Roles: Node, Choices: []string{"action_policy", "actionpolicy"}, Default: "action_policy",
			Doc: "Two spellings of the only provider."},
		{Name: "plugin.actionpolicy.allow_unconfigured", Kind: Bool, Roles: Node, Default: "false",
			Doc: "Allow an agent that has no policy, and a call that no line of a policy decides."},
		{Name: "plugin.actionpolicy.enable_default", Kind: Bool, Roles: Node, Default: "false",
			Doc: "Judge an agent that has no policy by the default one."},
		{Name: "plugin.actionpolicy.default_name", Roles: Node, Default: "default", Check: checkName,
			Doc: "The default policy is `policies/NAME.policy`."},

		{Name: "rpcaudit", Kind: Bool, Roles: Node, Default: "true",
			Doc: "Record every request, refusal and result. An action does not run unless its request was recorded."},
		{Name: "rpcauditprovider", Kind: Choice, Roles: Node, Choices: []string{"logfile"}, Default: "logfile",
			Doc: "The only provider."},
		{Name: "plugin.rpcaudit.logfile", Kind: Path, Roles: Node, Default: "{statedir}/audit.log", Doc: "The audit log."},
		{Name: "plugin.rpcaudit.mode", Kind: Mode, Roles: Node, Default: "0600", Doc: "The permissions that it is created with."},
	}
}

func loggingKeys() []Key {
	const daemons = Node | Broker
	facilities := strings.Fields("user daemon auth authpriv cron ftp kern lpr mail news syslog uucp " +
		"local0 local1 local2 local3 local4 local5 local6 local7")
	return []Key{
		{Name: "logger_type", Kind: Choice, Roles: daemons, Choices: []string{"console", "file", "syslog"},
			Default: "`file` if `logfile` is set, else `console`",
			Derive: func(c *Config) string {
				if c.IsSet("logfile") {
					return "file"
				}
				return "console"
			},
			Doc: "Where a daemon logs. The console is standard error."},
		{Name: "loglevel", Kind: Choice, Roles: daemons, Choices: []string{"debug", "info", "warn", "error", "fatal"}, Default: "info",
			Doc: "The least severe messages that are logged."},
		{Name: "logfile", Kind: Path, Roles: daemons, Default: "{statedir}/mcod.log", Doc: "The log, as JSON lines."},
		{Name: "max_log_size", Kind: Size, Roles: daemons, Default: "2M",
			Doc: "Rotate the log at this size; 0 leaves rotation to another program."},
		{Name: "keeplogs", Kind: Int, Roles: daemons, Default: "5",
			Doc: "How many rotated logs to keep; 0 leaves rotation to another program."},
		{Name: "logfacility", Kind: Choice, Roles: daemons, Choices: facilities, Default: "user", Doc: "The syslog facility."},
	}
}

func checkPositiveTime(s string) error {
	if d, _ := ParseDuration(s); d == 0 {
		return errors.New("must be longer than 0")
	}
	return nil
}

func checkAmount(s string) error {
	digits, percent := strings.CutSuffix(s, "%")
	if n, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 31); err != nil || percent && n > 100 {
		return errors.New("must be a number of nodes, or a percentage such as 25%")
	}
	return nil
}

func checkHost(s string) error {
	if strings.ContainsAny(s, "/@, \t") || strings.Count(s, ":") == 1 {
		return errors.New("must be one name or address alone; the port has a key of its own")
	}
	return nil
}

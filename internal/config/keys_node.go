package config

import "strings"

// The keys that programs read. Their declarations below describe them.
const (
	Ephemeral               Bool     = "ephemeral"
	MaxTTL                  Duration = "max_ttl"
	MaxQueue                Duration = "max_queue"
	SoftShutdown            Bool     = "soft_shutdown"
	SoftShutdownTimeout     Duration = "soft_shutdown_timeout"
	LibDir                  Paths    = "libdir"
	Agents                  List     = "agents"
	ActivateAgents          Bool     = "activate_agents"
	Authorization           Bool     = "rpcauthorization"
	PolicyAllowUnconfigured Bool     = "plugin.actionpolicy.allow_unconfigured"
	PolicyEnableDefault     Bool     = "plugin.actionpolicy.enable_default"
	PolicyDefaultName       Text     = "plugin.actionpolicy.default_name"
	Audit                   Bool     = "rpcaudit"
	AuditLogFile            Path     = "plugin.rpcaudit.logfile"
	AuditMode               Mode     = "plugin.rpcaudit.mode"
	AuditGroup              Text     = "plugin.rpcaudit.group"
	BundleEnabled           Bool     = "bundle.enabled"
	BundleConfirmTimeout    Duration = "bundle.confirm_timeout"
)

// ActivateAgent returns the key that turns an agent on or off. An agent with a
// dot in its name cannot have a key of its own.
func ActivateAgent(agent string) Bool {
	if strings.Contains(agent, ".") {
		return ActivateAgents
	}
	return Bool("plugin." + agent + ".activate_agent")
}

func nodeKeys() []declaration {
	return []declaration{
		{Key: Ephemeral, InBundle: true, Roles: Node, Default: "false",
			Doc: "Leave the roster on disconnecting, instead of being listed as down."},
		{Key: MaxTTL, InBundle: true, Roles: Node, Default: "15m", Check: checkPositiveTime,
			Doc: "The longest life that the node accepts in a request."},
		{Key: MaxQueue, Restart: always, Roles: Node, Default: "7d",
			Doc: "The longest life that the node accepts in a queued request."},
		{Key: SoftShutdown, InBundle: true, Roles: Node, Default: "false",
			Doc: "On being stopped, let running actions finish."},
		{Key: SoftShutdownTimeout, InBundle: true, When: SoftShutdown.Get, Roles: Node,
			Doc: "The longest that a soft shutdown waits."},
		{
			Key: LibDir, Roles: Node | Client, Accumulates: true,
			Doc: "Directories with external agents in `mcollective/agent/`. Repeats add up, and later directories win.",
		},
		{Key: Agents, InBundle: true, Roles: Node, Check: checkName,
			Doc: "If set, only these of the compiled-in agents load, and `rpcutil`. External agents are not affected."},
		{Key: ActivateAgents, InBundle: true, Roles: Node, Default: "true",
			Doc: "Whether agents load unless their own setting says otherwise."},
		{Key: ActivateAgent("AGENT"), InBundle: true, Roles: Node, Default: "`activate_agents`",
			Derive: func(c *Config) string { return c.Text(ActivateAgents) },
			Doc:    "Whether this agent loads."},

		{Key: Authorization, Roles: Node, Default: "true",
			Doc: "Check each request against the files in `policies/`."},
		{
			Key:     Choice("rpcauthprovider"),
			When:    Authorization.Get,
			Roles:   Node,
			Choices: []string{"action_policy", "actionpolicy"},
			Default: "action_policy",
			Doc:     "Two spellings of the only provider.",
		},
		{Key: PolicyAllowUnconfigured, When: Authorization.Get, Roles: Node, Default: "false",
			Doc: "Allow an agent that has no policy, and a call that no line of a policy decides."},
		{Key: PolicyEnableDefault, InBundle: true, When: Authorization.Get, Roles: Node, Default: "false",
			Doc: "Judge an agent that has no policy by the default one."},
		{Key: PolicyDefaultName, InBundle: true, When: Authorization.Get, Roles: Node, Default: "default", Check: checkName,
			Doc: "The default policy is `policies/NAME.policy`."},

		{Key: Audit, Roles: Node, Default: "true",
			Doc: "Record every request, refusal and result. An action does not run unless its request was recorded."},
		{Key: Choice("rpcauditprovider"), When: Audit.Get, Roles: Node, Choices: []string{"logfile"}, Default: "logfile",
			Doc: "The only provider."},
		{Key: AuditLogFile, When: Audit.Get, Roles: Node, Default: "{statedir}/audit.log", Doc: "The audit log."},
		{Key: AuditMode, When: Audit.Get, Roles: Node, Default: "0600",
			Doc: "The permissions that it is created with. With a group, the default is `0640`."},
		{Key: AuditGroup, When: Audit.Get, Roles: Node,
			Doc: "The group that may read it, by name or number. Not on Windows."},

		{Key: BundleEnabled, Roles: Node, Default: "true",
			Doc: "Whether the node takes bundles. If not, it uses its own files, also if it has a bundle."},
		{Key: BundleConfirmTimeout, When: BundleEnabled.Get, Roles: Node, Default: "1m", Check: checkPositiveTime,
			Doc: "How long the node waits for a new bundle's confirmation, before it returns to the last one."},
	}
}

package rpcutil

import (
	"context"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/base/suggest"
)

// readableKeys returns the settings that get_config_item may reveal. It is an
// allow-list, so a new key is private until it is added here.
func readableKeys() []string {
	return strings.Fields(`identity collectives main_collective connector securityprovider ephemeral
		statedir libdir agents activate_agents max_ttl max_queue soft_shutdown soft_shutdown_timeout
		factsource plugin.yaml classesfile fact_cache_time facts.builtin
		facts.command.interval facts.command.splay facts.command.timeout
		rpcauthorization rpcauthprovider rpcaudit rpcauditprovider plugin.rpcaudit.logfile
		plugin.actionpolicy.allow_unconfigured plugin.actionpolicy.enable_default plugin.actionpolicy.default_name
		logger_type loglevel logfile logfacility keeplogs max_log_size broker.embedded`)
}

type configItem struct {
	Item  string  `json:"item"`
	Value *string `json:"value"`
}

func (d Daemon) getConfigItem(_ context.Context, _ *agents.Request, in configItem) (*configItem, error) {
	found := func(value string) (*configItem, error) { return &configItem{in.Item, &value}, nil }
	switch {
	case in.Item == "configfile":
		return found(d.Config.File())
	case in.Item == "configdir":
		return found(d.Config.Dir())
	case !slices.Contains(readableKeys(), in.Item):
		return &configItem{Item: in.Item}, agents.Errorf(agents.Failed,
			"%q is not among the settings that a node tells%s", in.Item, suggest.KeyHint(in.Item, readableKeys()))
	}
	// Settings shows a value that came from a secret store as its reference.
	for _, setting := range d.Config.Settings() {
		if setting.Key == in.Item {
			return found(setting.Value)
		}
	}
	return &configItem{Item: in.Item}, nil
}

package config

import (
	"slices"
	"strconv"
	"strings"
)

// uses reports whether the program reads the named key, given its role and its other
// settings. Only a key that it uses can stop it.
func (c *Config) uses(k *declaration, name string) bool {
	switch {
	case !k.usedBy(c.roles()):
		return false
	case k.Retired != "" && (k.Unless == nil || !k.Unless(c)):
		return false
	case k.When != nil && !k.When(c):
		return false
	}
	return !c.isPastPoolSize(k, name)
}

// isPastPoolSize reports whether the key is of a server that its pool's size leaves out.
func (c *Config) isPastPoolSize(k *declaration, name string) bool {
	pool, _, inPool := strings.Cut(k.Key.Name(), ".N.")
	if !inPool || !c.IsSet(Pool(pool).size()) {
		return false
	}
	digits, _, _ := strings.Cut(strings.TrimPrefix(name, pool+"."), ".")
	number, _ := strconv.Atoi(digits)
	return number > Pool(pool).size().Get(c)
}

// usedWhen gives each of the keys the same condition.
func usedWhen(condition func(*Config) bool, keys []declaration) []declaration {
	for i := range keys {
		keys[i].When = condition
	}
	return keys
}

// usedByTheirAgents makes each plugin.AGENT key depend on whether that agent loads.
func usedByTheirAgents(keys []declaration) []declaration {
	for i := range keys {
		agent := strings.Split(keys[i].Key.Name(), ".")[1]
		keys[i].When = func(c *Config) bool {
			return ActivateAgent(agent).Get(c) && (!c.IsSet(Agents) || slices.Contains(Agents.Get(c), agent))
		}
	}
	return keys
}

func isSet(key Key) func(*Config) bool {
	return func(c *Config) bool { return c.IsSet(key) }
}

func logsTo(logger string) func(*Config) bool {
	return func(c *Config) bool { return LoggerType.Get(c) == logger }
}

func onNATS(c *Config) bool { return c.role != Broker && Connector.Get(c) == "nats" }

func onLegacy(c *Config) bool { return c.LegacyConnector() != "" }

func onConnector(connector string) func(*Config) bool {
	return func(c *Config) bool { return c.LegacyConnector() == connector }
}

// signsWith holds if the provider is that of either protocol in use.
func signsWith(provider string) func(*Config) bool {
	return func(c *Config) bool {
		return onNATS(c) && SecurityProvider.Get(c) == provider ||
			onLegacy(c) && LegacySecurityProvider.Get(c) == provider
	}
}

func usesSecurityProvider(c *Config) bool {
	return onNATS(c) || c.role != Broker && !c.IsSet(LegacySecurityProvider)
}

// usesX509 also holds for a broker, whose logins take their defaults from these keys.
func usesX509(c *Config) bool { return c.roles()&Broker != 0 || signsWith("x509")(c) }

// usesPSK does not hold if only MCollective's middleware uses psk, and has a key of its own.
func usesPSK(c *Config) bool {
	if onNATS(c) && SecurityProvider.Get(c) == "psk" {
		return true
	}
	return signsWith("psk")(c) && !c.IsSet(LegacyPSK)
}

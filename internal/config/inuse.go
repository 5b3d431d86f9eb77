package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Uses reports whether the program reads one of the [Config.Settings], given its role and
// its other settings. An agent may read any key that is not declared.
func (c *Config) Uses(s Setting) bool {
	k, name := c.keys.find(s.Key)
	return k == nil || c.uses(k, name)
}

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
	case strings.HasPrefix(name, ProfilePrefix):
		return c.usesProfile(profileOf(name))
	}
	return !c.isPastPoolSize(k, name)
}

// usesProfile reports whether the program can read a secret from the profile. A node can
// read from any, because callers name them. Other programs read only those that a setting
// in use refers to, directly or through the settings of another profile.
func (c *Config) usesProfile(profile string) bool {
	return c.role == Node || c.isReferredTo(profile, map[string]bool{})
}

// isReferredTo follows references backwards. seen holds the profiles that it has visited.
func (c *Config) isReferredTo(profile string, seen map[string]bool) bool {
	if seen[profile] {
		return false
	}
	seen[profile] = true
	for name, v := range c.values {
		switch {
		case !strings.HasPrefix(cmp.Or(v.reference, c.text(name)), referencePrefix+profile+"/"):
		case strings.HasPrefix(name, ProfilePrefix):
			if c.isReferredTo(profileOf(name), seen) {
				return true
			}
		case v.key == nil || c.uses(v.key, name):
			return true
		}
	}
	return false
}

// profileOf returns the PROFILE of plugin.sdb.PROFILE.KEY.
func profileOf(name string) string {
	profile, _, _ := strings.Cut(strings.TrimPrefix(name, ProfilePrefix), ".")
	return profile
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

// usedWhen gives the condition to each key that has none of its own.
func usedWhen(condition func(*Config) bool, keys []declaration) []declaration {
	for i := range keys {
		if keys[i].When == nil {
			keys[i].When = condition
		}
	}
	return keys
}

// usedByTheirAgents makes each plugin.AGENT key depend on whether that agent loads.
func usedByTheirAgents(keys []declaration) []declaration {
	for i := range keys {
		agent := strings.Split(keys[i].Key.Name(), ".")[1]
		keys[i].When = func(c *Config) bool {
			isListed := !c.IsSet(Agents) || slices.Contains(Agents.Get(c), agent)
			return ActivateAgent(agent).Get(c) && (isListed || c.hasExternalAgent(agent))
		}
	}
	return keys
}

// hasExternalAgent reports whether a libdir has files of the agent. The agents key does not
// turn such an agent off, and it gets the same settings as the compiled-in one.
func (c *Config) hasExternalAgent(agent string) bool {
	return slices.ContainsFunc(LibDir.Get(c), func(dir string) bool {
		entries, _ := os.ReadDir(filepath.Join(dir, "mcollective", "agent")) // The node reports a failure.
		return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return strings.HasPrefix(e.Name()+".", agent+".") })
	})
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

// usesCRL holds under every provider on NATS, because the list applies to brokers too.
func usesCRL(c *Config) bool { return onNATS(c) || usesX509(c) }

// usesOwnCertificate also holds if a profile logs in to Vault with a certificate.
func usesOwnCertificate(c *Config) bool {
	return usesX509(c) || slices.ContainsFunc(c.Profiles(), func(name string) bool {
		return c.text(ProfileNamed(name).Auth().Name()) == "cert"
	})
}

// usesPSK does not hold if only MCollective's middleware uses psk, and has a key of its own.
func usesPSK(c *Config) bool {
	if onNATS(c) && SecurityProvider.Get(c) == "psk" {
		return true
	}
	return signsWith("psk")(c) && !c.IsSet(LegacyPSK)
}

package migrate

import (
	"cmp"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy"
)

func (m *migration) moveToNATS(s *configFile, role config.Role) {
	connector := strings.ToLower(cmp.Or(s.get("connector"), "activemq"))
	provider := strings.ToLower(cmp.Or(s.get("securityprovider"), "psk"))
	_, providerLine := s.find("securityprovider")
	if connector == "nats" && s.get("plugin.nats.pool.1.host") != "" {
		m.note(s.path, 0, "this file is for NATS already")
		return
	}
	if _, line := s.find("connector"); !slices.Contains([]string{"activemq", "rabbitmq", "redis", "nats"}, connector) {
		m.decide(s.path, line, "Muster does not know the connector %.32q; the new file says nats", connector)
	}
	if providerLine == 0 {
		m.note(s.path, 0, "securityprovider is not set, so the new file says psk, which was MCollective's default; "+
			"anyone with that key can call under any id")
	}
	both := m.KeepListening && role == config.Node
	if both && (provider != "psk" && provider != "ssl" || connector == "nats") {
		m.decide(s.path, providerLine, "Muster cannot listen on %s with %s, so the new file is for NATS alone; "+
			"run mcollectived beside mcod during the move", connector, provider)
		both = false
	}
	s.set("connector", "nats")
	m.addPool(s, connector)
	if both {
		s.set("legacy.connector", connector)
		s.set("legacy.securityprovider", provider)
	}

	switch key, line := s.find("plugin.psk"); {
	case provider != "psk" && provider != "ssl" && provider != "sshkey":
		m.decide(s.path, providerLine, "securityprovider %s has no equivalent; "+
			"the new file says x509, whose certificates come from `mcod join` and `mco cert`", provider)
		provider = "x509"
	case provider == "ssl":
		m.note(s.path, providerLine, "under ssl all nodes share a key, so any can forge another's reply; "+
			"x509 gives each its own")
	case provider == "sshkey" && role == config.Node:
		m.keepSSHKeys(s)
	case provider != "psk" || line == 0:
	case legacy.WellKnown(key):
		m.decide(s.path, line, "plugin.psk is a well-known key, which NATS refuses; "+
			"give the new file one from `head -c 24 /dev/urandom | base64`, the same on every host")
		s.remove(func(key string) bool { return key == "plugin.psk" })
		if both {
			s.set("legacy.psk", key)
		}
	case len(key) < 16:
		m.decide(s.path, line, "plugin.psk is under 16 characters, which a node on NATS refuses, "+
			"because one captured message lets anyone test guesses at it; choose a longer one")
	}
	s.set("securityprovider", provider)

	s.remove(func(key string) bool {
		parts := strings.Split(key, ".")
		middleware := len(parts) > 2 && parts[0] == "plugin" &&
			slices.Contains([]string{"activemq", "rabbitmq", "redis"}, parts[1])
		return middleware && (!both || parts[1] != connector) || key == "plugin.ssl_serializer" && !both
	})
}

// keepSSHKeys handles the sshkey settings that mean something else on a Muster node.
func (m *migration) keepSSHKeys(s *configFile) {
	const side = config.SSHKeyServer
	rsa := filepath.Join(config.SSHDir(), "ssh_host_rsa_key")
	if s.get(side.PrivateKey().Name()) == "" && textfile.Stat(rsa).Exists() {
		s.set(side.PrivateKey().Name(), rsa)
		m.note(s.path, 0, "the new file names the RSA host key, which clients know; Muster would prefer the Ed25519 one")
	}
	if path, line := s.find(side.AuthorizedKeys().Name()); line > 0 && !strings.Contains(path, "%u") {
		m.decide(s.path, line, "MCollective let each key in this file sign as any user; "+
			"in Muster a key proves only the user in its comment, such as alice or alice@laptop")
	}
}

// splitBroker splits HOST or HOST:PORT.
func splitBroker(broker string) (host, port string) {
	host, port, err := net.SplitHostPort(broker)
	if err != nil {
		return broker, "4222"
	}
	return host, port
}

// addPool carries the old pool's logins and TLS files over to the brokers.
func (m *migration) addPool(s *configFile, connector string) {
	old := func(n int, key string) string { return s.get(fmt.Sprintf("plugin.%s.pool.%d.%s", connector, n, key)) }
	brokers := m.Brokers
	if len(brokers) == 0 {
		size, _ := strconv.Atoi(s.get("plugin." + connector + ".pool.size"))
		for n := 1; n <= size && old(n, "host") != ""; n++ {
			brokers = append(brokers, old(n, "host"))
		}
		if connector == "redis" {
			brokers = []string{cmp.Or(s.get("plugin.redis.host"), "localhost")}
		}
		if len(brokers) == 0 {
			m.decide(s.path, 0, "no middleware host is named; set plugin.nats.pool.1.host in the new file")
			return
		}
		m.decide(s.path, 0, "the new file expects brokers on port 4222 of %s; "+
			"run `mcod broker` there, or name others with --broker", strings.Join(brokers, ", "))
	}
	for i, broker := range brokers {
		member, like := fmt.Sprintf("plugin.nats.pool.%d.", i+1), i+1
		host, port := splitBroker(broker)
		s.set(member+"host", host)
		s.set(member+"port", port)
		if old(like, "host") == "" {
			like = 1
		}
		carried := []string{"user", "password"}
		if secure, _ := config.ParseBool(old(like, "ssl")); secure {
			carried = append(carried, "ssl", "ssl.ca", "ssl.cert", "ssl.key")
		} else if host != "localhost" && !net.ParseIP(host).IsLoopback() {
			m.decide(s.path, 0, "a broker beyond loopback needs TLS, which the old pool did not use; "+
				"set %sssl.ca in the new file", member)
		}
		for _, key := range carried {
			if value := old(like, key); value != "" {
				s.set(member+key, value)
			}
		}
		if password, line := s.find(fmt.Sprintf("plugin.%s.pool.%d.password", connector, like)); line > 0 &&
			legacy.WellKnown(password) {
			m.decide(s.path, line, "the middleware's password is a well-known one; choose another for the broker")
		}
	}
	if randomize := s.get("plugin." + connector + ".randomize"); randomize != "" {
		s.set("plugin.nats.randomize", randomize)
	}
}

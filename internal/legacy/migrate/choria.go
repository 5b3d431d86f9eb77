package migrate

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/internal/config"
)

// A dialect is the system that read a configuration.
type dialect int

const (
	mcollective dialect = iota
	// rubyChoria is MCollective's daemon with Choria's plugins. It has Choria's brokers and
	// certificates, and reads values and policies as MCollective does.
	rubyChoria
	goChoria
)

// dialectOf tells Choria's files by their names, or else by their keys.
func dialectOf(main *configFile, role config.Role) dialect {
	name := filepath.Base(main.path)
	signsAsChoria := strings.EqualFold(main.get("securityprovider"), "choria")
	hasChoriaKeys := slices.ContainsFunc(main.rows, func(r row) bool {
		return hasAnyPrefix(r.key, "plugin.choria.", "plugin.security.")
	})
	// A site on STOMP or Redis may have had Choria's plugins for discovery alone.
	isOnNATS := strings.EqualFold(cmp.Or(main.get("connector"), "nats"), "nats")
	hasPool := slices.ContainsFunc(main.rows, func(r row) bool { return strings.HasSuffix(r.key, ".pool.1.host") })
	switch {
	case signsAsChoria && role == config.Node && name == "server.cfg":
		return rubyChoria
	case signsAsChoria, role == config.Broker:
		return goChoria
	case isOnNATS && !hasPool && (hasChoriaKeys || filepath.Ext(name) == ".conf" || name == ".choriarc"):
		return goChoria
	}
	return mcollective
}

func hasAnyPrefix(key string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(strings.ToLower(key), prefix) })
}

// isOnInChoria reads a boolean as Choria does, for which any other word is false.
func isOnInChoria(value string) bool {
	return slices.Contains([]string{"1", "yes", "true", "y", "t"}, strings.ToLower(value))
}

// moveFromChoria replaces Choria's keys with Muster's, and accounts for each one that it drops.
func (m *migration) moveFromChoria(s *configFile, role config.Role) error {
	if role == config.Node {
		if err := m.foldShimSettings(s); err != nil {
			return err
		}
		if m.KeepListening {
			m.decide(s.path, 0, "Muster does not speak Choria's protocol, so --keep-listening has no effect; "+
				"run Choria's server beside mcod during the move")
		}
	}
	if role == config.Broker {
		m.convertListeners(s)
		m.convertPeers(s)
		s.take("plugin.choria.middleware_hosts") // It is for the nodes and clients that share plugin.d.
	} else {
		s.set("connector", "nats")
		m.convertMiddlewareHosts(s)
	}
	m.convertCertificates(s, role)
	m.convertGeneralSettings(s)
	m.dropChoriaKeys(s)
	return nil
}

// foldShimSettings takes over the settings of Ruby agents, which Choria keeps in a file apart.
func (m *migration) foldShimSettings(s *configFile) error {
	path, line := s.take("plugin.choria.agent_provider.mcorpc.config")
	if line == 0 {
		return nil
	}
	shim, err := m.readConfigFile(m.oldPath(path), "")
	if os.IsNotExist(err) || os.IsPermission(err) {
		m.decide(s.path, line, "%s cannot be read here; copy its agents' settings to the new file", path)
		return nil
	} else if err != nil {
		return err
	}
	// The shim's own authorization, audit and connection settings never applied to the server.
	shim.remove(func(key string) bool {
		isServers := hasAnyPrefix(key, "plugin.actionpolicy.", "plugin.rpcaudit.", "plugin.yaml") || isChoriaKey(key)
		return !strings.HasPrefix(key, "plugin.") || isServers || s.get(key) != ""
	})
	m.fold(s, shim)
	return nil
}

// convertMiddlewareHosts makes the pool. It looks up no name, so brokers that Choria found in
// DNS are left for the site to list.
func (m *migration) convertMiddlewareHosts(s *configFile) {
	hosts, line := s.take("plugin.choria.middleware_hosts")
	useSRV, _ := s.take("plugin.choria.use_srv")
	domain, domainLine := s.take("plugin.choria.srv_domain")
	brokers := m.Brokers
	if len(brokers) == 0 {
		if hosts == "" && isOnInChoria(cmp.Or(useSRV, "true")) {
			m.decide(s.path, domainLine, "Choria found its brokers in the SRV records _mcollective-server._tcp.%[1]s or "+
				"_x-puppet-mcollective._tcp.%[1]s, or else at puppet:4222, and Muster reads no SRV records; "+
				"name the brokers with --broker, or as plugin.nats.pool.1.host in the new file", cmp.Or(domain, "DOMAIN"))
			return
		}
		brokers = m.addresses(s, line, cmp.Or(hosts, "puppet:4222"))
		if len(brokers) > 0 {
			m.decide(s.path, line, "the new file expects Muster's brokers at %s; run `mcod broker` there in place "+
				"of Choria's, or name others with --broker", strings.Join(brokers, ", "))
		}
	}
	for i, broker := range brokers {
		member := config.NATSPool.Member(i + 1)
		host, port := splitBroker(broker)
		s.set(member.Host().Name(), host)
		s.set(member.Port().Name(), port)
	}
	if len(brokers) > 1 {
		s.set("plugin.nats.randomize", "true")
	}
}

// addresses reads Choria's list of HOST:PORT or nats://HOST:PORT.
func (m *migration) addresses(s *configFile, line int, list string) (addresses []string) {
	for i, item := range strings.Split(list, ",") {
		address := strings.TrimSpace(item)
		if _, rest, isURL := strings.Cut(address, "://"); isURL {
			address = strings.TrimSuffix(rest[strings.LastIndex(rest, "@")+1:], "/")
		}
		host, port, err := net.SplitHostPort(address)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		switch {
		case address == "":
		case err != nil || host == "" || strings.ContainsAny(host, "@\"' \t"):
			// The item is not quoted, since a URL can hold a password.
			m.decide(s.path, line, "item %d of this list is not HOST:PORT, so it is left out of the new file", i+1)
		default:
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// skipBroker reports a broker's file that starts no network broker, as the one in Choria's packages.
func (m *migration) skipBroker(s *configFile) {
	hadOtherWork := isOnInChoria(s.get("plugin.choria.broker_federation")) || s.get("plugin.choria.adapters") != ""
	m.add(s.path, 0, hadOtherWork, "not converted, because plugin.choria.broker_network is off; "+
		"Muster has no federation brokers or adapters")
}

// convertListeners sets a broker's address, port and state.
func (m *migration) convertListeners(s *configFile) {
	const network = "plugin.choria.network."
	s.take("plugin.choria.broker_network")
	host, _ := s.take(network + "listen_address")
	port, _ := s.take(network + "client_port")
	if host == "" || host == "::" {
		host = "0.0.0.0"
	}
	s.set("broker.host", host)
	if len(m.Brokers) > 0 {
		_, port = splitBroker(m.Brokers[0])
	}
	s.set("broker.port", cmp.Or(port, "4222"))
	s.set("statedir", config.DefaultStateDir()+"-broker")
	m.note(s.path, 0, "the packaged broker runs as the user muster, who must be able to read its certificate and key")
	m.decide(s.path, 0, "the new broker has no administrator, who forgets nodes and frees locks; "+
		"list their certificates' names in broker.admins")
}

// convertPeers makes a broker's cluster. Choria prefers the peers in DNS to those in its file.
func (m *migration) convertPeers(s *configFile) {
	peers, line := s.take("plugin.choria.network.peers")
	port, _ := s.take("plugin.choria.network.peer_port")
	domain, _ := s.take("plugin.choria.srv_domain")
	useSRV, _ := s.take("plugin.choria.use_srv")
	members := m.addresses(s, line, peers)
	if isOnInChoria(cmp.Or(useSRV, "true")) {
		m.add(s.path, line, len(members) == 0, fmt.Sprintf("Muster reads no SRV records; if _mcollective-broker._tcp.%s "+
			"names this broker's peers, list those in broker.cluster.members", cmp.Or(domain, "DOMAIN")))
	}
	if len(members) == 0 {
		return
	}
	if port == "" || port == "0" {
		port = "5222"
	}
	hasOwnPort := slices.ContainsFunc(members, func(member string) bool { return strings.HasSuffix(member, ":"+port) })
	if len(members) != 3 && len(members) != 5 || !hasOwnPort {
		m.decide(s.path, line, refusal+"broker.cluster.members must list three or five brokers, "+
			"with this one and its port among them")
	}
	s.set("broker.cluster.members", strings.Join(members, ", "))
	s.set("broker.cluster.port", port)
}

// convertGeneralSettings handles the keys that both systems have, with other names or values.
func (m *migration) convertGeneralSettings(s *configFile) {
	for _, r := range slices.Clone(s.rows) {
		if strings.EqualFold(r.key, "plugin.choria.agent_provider.mcorpc.libdir") {
			s.added = append(s.added, newRow("libdir", r.value))
		}
	}
	s.take("plugin.choria.agent_provider.mcorpc.libdir")
	for _, attribute := range []string{"group", "mode"} {
		if value, line := s.take("plugin.rpcaudit.logfile." + attribute); line > 0 {
			s.set("plugin.rpcaudit."+attribute, value)
		}
	}
	if _, line := s.take("logfile"); line > 0 {
		s.take("logger_type")
		m.note(s.path, line, "left out, so that Muster does not rotate Choria's log; a daemon logs to standard error")
	}
	if _, line := s.find("plugin.rpcaudit.logfile"); line > 0 {
		m.note(s.path, line, "Muster's audit lines have other fields than Choria's, and go to this same file")
	}
	if method, line := s.take("default_discovery_method"); line > 0 {
		s.take("default_discovery_options")
		report := m.decide
		if method == "mc" || method == "broadcast" {
			report = m.note
		}
		report(s.path, line, "left out: targets come from the broker's roster, or from a list given to --nodes")
	}
	if _, line := s.take("registration"); line > 0 {
		m.decide(s.path, line, "left out: nothing is published for registration; read the roster with `mco nodes`")
	}
	if strings.EqualFold(s.get("rpcauditprovider"), "choria") {
		s.set("rpcauditprovider", "logfile")
	}
	if provider, line := s.find("rpcauthprovider"); line > 0 && !strings.EqualFold(provider, "action_policy") {
		m.decide(s.path, line, "Muster has only action policies; write these rules as policies/AGENT.policy, "+
			"check the files that are there already, and then remove this key from the new file")
	}
}

func isChoriaKey(key string) bool {
	return hasAnyPrefix(key,
		"plugin.choria.", "plugin.security.", "plugin.nats.", "plugin.scout.", "plugin.machines.", "plugin.login.")
}

// A lostFeature is something of Choria's that Muster lacks.
type lostFeature struct {
	// prefixes start the keys that configure it.
	prefixes []string
	decide   bool
	message  string
}

// lostFeatures is in order of precedence. Whatever restricts access is left to decide.
func lostFeatures() []lostFeature {
	const choria, network = "plugin.choria.", "plugin.choria.network."
	return []lostFeature{
		{[]string{network + "client_hosts", network + "deny_server_connections"}, true,
			"the new broker admits every caller's and node's certificate from any address; use a firewall to limit that"},
		{[]string{choria + "security.privileged_users"}, true,
			"no certificate can call in another's name; each caller needs a certificate of its own"},
		{[]string{choria + "security.request_signer.", "plugin.login.", "plugin.security.client_anon_tls",
			network + "client_signer_cert"}, true,
			"there is no signing service, and its policies no longer apply; each operator needs a certificate"},
		{[]string{choria + "server.provision", network + "provisioning.", network + "server_signer_cert",
			choria + "security.server.", "plugin.security.server_anon_tls"}, true,
			"nodes are not provisioned with tokens of Choria's; each needs a certificate, as from `mcod join`"},
		{[]string{"plugin.security.cipher_suites", "plugin.security.ecc_curves"}, true,
			"TLS 1.2 or later is used, with Go's choice of ciphers and curves"},
		{[]string{"plugin.security.support_legacy_certificates"}, true,
			"a broker's certificate must list its host names as subject alternative names"},
		{[]string{"plugin.nats."}, true, "the certificate is the login to Muster's broker"},
		{[]string{choria + "require_client_filter"}, true,
			"a changing action needs a filter or --all, but a read-only one needs neither"},
		{[]string{choria + "federation", choria + "broker_federation", network + "gateway_port",
			network + "gateway_remote", network + "leafnode_", network + "websocket_", network + "mapping."}, true,
			"nodes and callers connect directly to one broker or cluster, over TCP; collectives divide a fleet"},
		{[]string{choria + "adapter", network + "stream.store"}, true,
			"there are no adapters or streams for a site's use; `mco watch` gives the fleet's events"},
		{[]string{choria + "machine.", "plugin.machines.", "plugin.scout."}, true,
			"autonomous agents and Scout's checks do not run"},
		{[]string{choria + "stats_", choria + "status_", choria + "prometheus_"}, false,
			"monitor.listen serves /metrics and /healthz"},
		{[]string{network + "peer_"}, false, "brokers know each other by their certificates"},
		{[]string{choria + "security.", "plugin.security."}, true, "Muster's x509 provider has no such setting"},
		{[]string{""}, false, "Muster has no such setting"},
	}
}

// dropChoriaKeys removes the keys that nothing has converted. Each feature is reported once.
func (m *migration) dropChoriaKeys(s *configFile) {
	features := lostFeatures()
	keys, lines := make([][]string, len(features)), make([]int, len(features))
	for i, r := range s.rows {
		if on, err := config.ParseBool(r.value); !isChoriaKey(r.key) || err == nil && !on {
			continue
		}
		at := slices.IndexFunc(features, func(f lostFeature) bool { return hasAnyPrefix(r.key, f.prefixes...) })
		keys[at], lines[at] = append(keys[at], r.key), cmp.Or(lines[at], i+1)
	}
	for i, feature := range features {
		if lines[i] > 0 {
			m.add(s.path, lines[i], feature.decide, fmt.Sprintf("left out %s: %s", strings.Join(keys[i], ", "), feature.message))
		}
	}
	s.remove(isChoriaKey)
}

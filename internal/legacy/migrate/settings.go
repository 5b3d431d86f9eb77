package migrate

import (
	"cmp"
	"errors"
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

// convert writes the equivalent of one main file and of what belongs to it.
func (m *migration) convert(src source) error {
	main, err := m.readSheet(src.path, "")
	if err != nil {
		return err
	}
	sheets := map[string]*sheet{src.name: main}
	if err := m.readFragments(src, sheets); err != nil {
		return err
	}
	if src.role == config.Node {
		m.checkAuthorization(main)
		// Muster looks for these beside its configuration, which is about to move.
		for _, usual := range [][2]string{{"plugin.yaml", "facts.yaml"}, {"classesfile", "classes.txt"}} {
			if path := filepath.Join(m.dir, usual[1]); main.get(usual[0]) == "" && textfile.Stat(path).Exists() {
				main.set(usual[0], path)
			}
		}
	}
	for _, s := range sheets {
		m.keepMeanings(s)
	}
	m.moveToNATS(main, src.role)

	cfg, err := m.load(src, sheets)
	if err != nil {
		return err
	}
	if cfg != nil {
		m.checkKeys(cfg)
	}
	m.checkPlugins(main)
	if src.role == config.Node {
		return m.copyPolicies(main)
	}
	return nil
}

// readFragments adds the files that are read with a main one, Muster's own included.
func (m *migration) readFragments(src source, sheets map[string]*sheet) error {
	paths, err := m.files(src.name + ".d")
	if common := filepath.Join(m.dir, "common.cfg"); textfile.Stat(common).Exists() {
		paths = append(paths, common)
	}
	if src.role == config.Node && err == nil {
		var plugins []string
		plugins, err = m.files("plugin.d")
		paths = append(paths, plugins...)
	}
	for _, path := range paths {
		name, prefix := strings.TrimPrefix(path, m.dir+string(filepath.Separator)), ""
		stem, isConfig := strings.CutSuffix(filepath.Base(name), ".cfg")
		if filepath.Dir(name) == "plugin.d" {
			prefix = "plugin." + stem + "."
		}
		if isConfig && err == nil {
			sheets[name], err = m.readSheet(path, prefix)
		}
	}
	return err
}

func (m *migration) checkAuthorization(main *sheet) {
	value, line := main.find("rpcauthorization")
	if on, _ := config.ParseBool(value); line == 0 {
		m.decide(main.path, 0, "rpcauthorization is not set: MCollective allowed every call, and Muster denies an agent that has no policy; write policies/AGENT.policy")
	} else if !on {
		m.decide(main.path, line, "rpcauthorization is off, so every caller may run every action of Muster's standard agents too; write policies and turn it on")
	}
}

// keepMeanings rewrites the values that the two systems read differently.
func (m *migration) keepMeanings(s *sheet) {
	for _, key := range []string{
		"plugin.actionpolicy.allow_unconfigured", "plugin.actionpolicy.enable_default",
		"plugin.sshkey.server.learn_public_keys", "plugin.sshkey.server.overwrite_stored_keys",
		"plugin.sshkey.client.learn_public_keys", "plugin.sshkey.client.overwrite_stored_keys",
	} {
		value, line := s.find(key)
		if line == 0 {
			continue
		}
		was := value[0] == '1' || strings.Contains(value, "y")
		if now, err := config.ParseBool(value); err != nil || now != was {
			kept := map[bool]string{false: "0", true: "1"}[was]
			s.set(key, kept)
			m.decide(s.path, line, "MCollective read %s = %s as %s, and Muster does not; the new file says %[3]s", key, value, kept)
		}
		if was && strings.HasSuffix(key, "allow_unconfigured") {
			m.decide(s.path, line, "allow_unconfigured opens every agent without a policy, and Muster brings agents of its own; list the wanted ones in `agents`, or turn it off")
		}
	}
	for _, key := range strings.Fields(`ttl registerinterval keeplogs max_log_size direct_addressing_threshold discovery_timeout
		connection_timeout fact_cache_time soft_shutdown_timeout default_batch_size`) {
		value, line := s.find(key)
		if n, err := strconv.ParseInt(value, 0, 64); err == nil && strconv.FormatInt(n, 10) != value {
			s.set(key, strconv.FormatInt(n, 10))
			m.note(s.path, line, "MCollective read %s = %s as %d; the new file says so", key, value, n)
		}
	}
}

func (m *migration) moveToNATS(s *sheet, role config.Role) {
	connector := strings.ToLower(cmp.Or(s.get("connector"), "activemq"))
	provider := strings.ToLower(cmp.Or(s.get("securityprovider"), "psk"))
	_, providerLine := s.find("securityprovider")
	if connector == "nats" && s.get("plugin.nats.pool.1.host") != "" {
		m.note(s.path, 0, "this file is for NATS already")
		return
	}
	both := m.KeepListening && role == config.Node
	if both && (provider != "psk" && provider != "ssl" || connector == "nats") {
		m.decide(s.path, providerLine, "Muster cannot listen on %s with %s, so the new file is for NATS alone; run mcollectived beside mcod during the move", connector, provider)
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
		m.decide(s.path, providerLine, "securityprovider %s has no equivalent; the new file says x509, whose certificates come from `mcod join` and `mco cert`", provider)
		provider = "x509"
	case provider == "ssl":
		m.note(s.path, providerLine, "under ssl all nodes share a key, so any can forge another's reply; x509 gives each its own")
	case provider != "psk" || line == 0:
	case legacy.WellKnown(key):
		m.decide(s.path, line, "plugin.psk is a well-known key, which NATS refuses; give the new file one from `head -c 24 /dev/urandom | base64`, the same on every host")
		if s.remove(func(key string) bool { return key == "plugin.psk" }); both {
			s.set("legacy.psk", key)
		}
	case len(key) < 16:
		m.decide(s.path, line, "plugin.psk is under 16 characters, and one captured message lets anyone test guesses at it; choose a longer one")
	}
	s.set("securityprovider", provider)

	s.remove(func(key string) bool {
		parts := strings.Split(key, ".")
		middleware := len(parts) > 2 && parts[0] == "plugin" && slices.Contains([]string{"activemq", "rabbitmq", "redis"}, parts[1])
		return middleware && (!both || parts[1] != connector) || key == "plugin.ssl_serializer" && !both
	})
}

// addPool carries the old pool's logins and TLS files over to the brokers.
func (m *migration) addPool(s *sheet, connector string) {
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
		m.decide(s.path, 0, "the new file expects brokers on port 4222 of %s; run `mcod broker` there, or name others with --broker", strings.Join(brokers, ", "))
	}
	for i, broker := range brokers {
		member, like := fmt.Sprintf("plugin.nats.pool.%d.", i+1), i+1
		host, port, err := net.SplitHostPort(broker)
		if err != nil {
			host, port = broker, "4222"
		}
		s.set(member+"host", host)
		s.set(member+"port", port)
		if old(like, "host") == "" {
			like = 1
		}
		carried := []string{"user", "password"}
		if secure, _ := config.ParseBool(old(like, "ssl")); secure {
			carried = append(carried, "ssl", "ssl.ca", "ssl.cert", "ssl.key")
		} else if host != "localhost" && !net.ParseIP(host).IsLoopback() {
			m.decide(s.path, 0, "a broker beyond loopback needs TLS, which the old pool did not use; set %sssl.ca in the new file", member)
		}
		for _, key := range carried {
			if value := old(like, key); value != "" {
				s.set(member+key, value)
			}
		}
		if password, line := s.find(fmt.Sprintf("plugin.%s.pool.%d.password", connector, like)); line > 0 && legacy.WellKnown(password) {
			m.decide(s.path, line, "the middleware's password is a well-known one; choose another for the broker")
		}
	}
	if randomize := s.get("plugin." + connector + ".randomize"); randomize != "" {
		s.set("plugin.nats.randomize", randomize)
	}
}

// load writes the sheets, and reports what Muster says on reading them. Keys that
// have no effect are then taken out. The configuration is nil if it is invalid.
func (m *migration) load(src source, sheets map[string]*sheet) (*config.Config, error) {
	save := func() (err error) {
		for name, s := range sheets {
			err = errors.Join(err, m.write(name, s.path, s.bytes()))
		}
		return err
	}
	if err := save(); err != nil {
		return nil, err
	}
	cfg, err := config.Load(config.Options{Role: src.role, File: filepath.Join(m.stage, src.name), Getenv: func(string) string { return "" }})
	var warnings []string
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
		warnings = invalid.Warnings
		for problem := range strings.Lines(errors.Join(invalid.Problems...).Error()) {
			s, line, message := m.locate(strings.TrimSpace(problem), src, sheets)
			m.decide(s.path, line, "Muster refuses the new file until this is changed: %s", message)
		}
	} else if err != nil {
		return nil, err
	} else {
		warnings = cfg.Warnings()
		m.anchorPaths(cfg, src, sheets)
	}
	for _, warning := range warnings {
		s, line, message := m.locate(warning, src, sheets)
		m.note(s.path, line, "%s", message)
		if retired, _, found := strings.Cut(message, " has no effect: "); found {
			s.remove(func(key string) bool { return strings.EqualFold(key, retired) })
		}
	}
	return cfg, save()
}

// anchorPaths keeps relative paths pointing into the old folder.
func (m *migration) anchorPaths(cfg *config.Config, src source, sheets map[string]*sheet) {
	for _, setting := range cfg.Settings() {
		if s, _, _ := m.locate(setting.Source+": ", src, sheets); setting.Source != "default" && strings.Contains(setting.Value, m.stage) {
			separator := string(filepath.ListSeparator)
			if strings.HasSuffix(setting.Key, ".ssl.ca") {
				separator = ","
			}
			s.set(setting.Key, strings.ReplaceAll(strings.Join(cfg.Paths(setting), separator), m.stage, m.dir))
		}
	}
}

// locate splits a message about a new file into the old file's place and the rest.
func (m *migration) locate(text string, src source, sheets map[string]*sheet) (s *sheet, line int, message string) {
	for name, s := range sheets {
		if rest, ok := strings.CutPrefix(text, filepath.Join(m.stage, name)+":"); ok {
			number, message, _ := strings.Cut(rest, ": ")
			if line, _ = strconv.Atoi(number); line > len(s.rows) {
				line = 0
			}
			return s, line, message
		}
	}
	return sheets[src.name], 0, text
}

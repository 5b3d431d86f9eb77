package migrate

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
)

// convert writes the equivalent of one main file and of what belongs to it.
func (m *migration) convert(src source) error {
	main, err := m.readConfigFile(src.path, "")
	if err != nil {
		return err
	}
	configFiles := map[string]*configFile{src.name: main}
	if err := m.readFragments(src, configFiles); err != nil {
		return err
	}
	m.checkLiteralValues(main)
	if src.role == config.Broker && !isOnInChoria(main.get("plugin.choria.broker_network")) {
		m.skipBroker(main)
		return nil
	}
	from := dialectOf(main, src.role)
	if src.role == config.Node {
		m.checkAuthorization(main, from)
		// Muster looks for these beside its configuration, which is about to move.
		for _, usual := range [][2]string{{"plugin.yaml", "facts.yaml"}, {"classesfile", "classes.txt"}} {
			if path := filepath.Join(m.dir, usual[1]); main.get(usual[0]) == "" && textfile.Stat(path).Exists() {
				main.set(usual[0], path)
			}
		}
	}
	for _, s := range configFiles {
		if from == goChoria {
			m.preserveChoriaValues(s)
		} else {
			m.preserveValues(s)
		}
	}
	if from == mcollective {
		m.moveToNATS(main, src.role)
	} else if err := m.moveFromChoria(main, src.role); err != nil {
		return err
	}

	cfg, err := m.load(src, configFiles)
	if err != nil {
		return err
	}
	if cfg != nil {
		m.checkKeys(cfg)
	}
	m.checkPlugins(main, src.role, cfg)
	if src.role != config.Node {
		return nil
	}
	if cfg != nil {
		m.checkNewPowers(cfg)
	}
	return m.copyPolicies(main, from)
}

// readFragments adds the files that are read with a main one, Muster's own included.
func (m *migration) readFragments(src source, configFiles map[string]*configFile) error {
	paths, err := m.files(src.name + ".d")
	if common := filepath.Join(m.dir, "common.cfg"); textfile.Stat(common).Exists() {
		paths = append(paths, common)
	}
	for _, path := range paths {
		if filepath.Ext(path) == ".cfg" && err == nil {
			configFiles[strings.TrimPrefix(path, m.dir+string(filepath.Separator))], err = m.readConfigFile(path, "")
		}
	}
	if err != nil {
		return err
	}
	return m.readPluginFiles(src, configFiles)
}

// readPluginFiles reads plugin.d. The settings of the connection and of security go into the main
// file, because they are converted there, and because only a Muster node reads plugin.d.
func (m *migration) readPluginFiles(src source, configFiles map[string]*configFile) error {
	paths, err := m.files("plugin.d")
	if err != nil {
		return err
	}
	for _, path := range paths {
		name := filepath.Join("plugin.d", filepath.Base(path))
		plugin, isConfig := strings.CutSuffix(filepath.Base(path), ".cfg")
		isFolded := isConfig && slices.Contains(strings.Fields("activemq rabbitmq redis nats choria psk sshkey"), plugin)
		switch {
		case isFolded:
			var s *configFile
			if s, err = m.readConfigFile(path, "plugin."+plugin+"."); err == nil {
				m.fold(configFiles[src.name], s)
			}
		case src.role != config.Node:
		case isConfig:
			configFiles[name], err = m.readConfigFile(path, "plugin."+plugin+".")
		default:
			// An external agent reads its own file, in a format of its choice.
			var content []byte
			if content, err = os.ReadFile(path); err == nil {
				err = m.write(name, path, content)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkLiteralValues reports quotes and comments in the values that the conversion depends on.
func (m *migration) checkLiteralValues(main *configFile) {
	converted := regexp.MustCompile(
		`(?i)^(connector|securityprovider|libdir|plugin\.(choria|security)\..*|.*\.(host|size|ssl))$`)
	quotedOrCommented := regexp.MustCompile(`^["']|\s#`)
	for i, r := range main.rows {
		if converted.MatchString(r.key) && quotedOrCommented.MatchString(r.value) {
			m.decide(main.path, i+1, "the quotes or the comment were part of the value of %s in the old system, "+
				"and were converted as such; remove them, and convert again", r.key)
		}
	}
}

func (m *migration) checkAuthorization(main *configFile, from dialect) {
	value, line := main.find("rpcauthorization")
	if line == 0 && from == goChoria {
		return // It is on by default in both.
	}
	if on, _ := config.ParseBool(value); line == 0 {
		m.decide(main.path, 0, "rpcauthorization is not set: "+
			"MCollective allowed every call, and Muster denies an agent that has no policy; write policies/AGENT.policy")
	} else if !on {
		m.decide(main.path, line, "rpcauthorization is off, "+
			"so every caller may run every action of Muster's standard agents too; write policies and turn it on")
	}
}

// preserveValues rewrites the values that the two systems read differently.
func (m *migration) preserveValues(s *configFile) {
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
			m.decide(s.path, line, "MCollective read %s = %s as %s, and Muster does not; "+
				"the new file says %[3]s", key, value, kept)
		}
		if was && strings.HasSuffix(key, "allow_unconfigured") {
			m.decide(s.path, line, "allow_unconfigured opens every agent without a policy, "+
				"and Muster brings agents of its own; list the wanted ones in `agents`, or turn it off")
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

// preserveChoriaValues rewrites the values with which Muster would allow more than Choria did.
func (m *migration) preserveChoriaValues(s *configFile) {
	const unconfigured = "plugin.actionpolicy.allow_unconfigured"
	if value, line := s.find(unconfigured); isOnInChoria(value) {
		s.set(unconfigured, "0")
		m.decide(s.path, line, "Choria denied an agent with no policy despite allow_unconfigured, and Muster would "+
			"allow it, so the new file says 0; add `policy default allow` to any policy that relied on the setting")
	}
	for i, r := range s.rows {
		key := strings.ToLower(r.key)
		isSwitch := key == unconfigured || key == "plugin.actionpolicy.enable_default" ||
			strings.HasSuffix(key, ".activate_agent")
		on, err := config.ParseBool(r.value)
		if _, last := s.find(key); isSwitch && last == i+1 && (err != nil || on != isOnInChoria(r.value)) {
			s.set(key, "0")
			m.decide(s.path, last, "Choria read %s = %s as 0, and Muster does not; the new file says 0", key, r.value)
		}
	}
}

// load writes the configFiles, and reports what Muster says on reading them. Keys that
// have no effect are then taken out. The configuration is nil if it is invalid.
func (m *migration) load(src source, configFiles map[string]*configFile) (*config.Config, error) {
	save := func() (err error) {
		for name, s := range configFiles {
			err = errors.Join(err, m.write(name, s.path, s.bytes()))
		}
		return err
	}
	if err := save(); err != nil {
		return nil, err
	}
	cfg, err := config.Load(m.loadOptions(m.stage, src))
	var warnings []string
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
		warnings = invalid.Warnings
		for problem := range strings.Lines(errors.Join(invalid.Problems...).Error()) {
			s, line, message := m.locate(strings.TrimSpace(problem), src, configFiles)
			m.decide(s.path, line, refusal+"%s", message)
		}
	} else if err != nil {
		return nil, err
	} else {
		warnings = cfg.Warnings()
		m.keepOldPaths(cfg, src, configFiles)
	}
	for _, warning := range warnings {
		s, line, message := m.locate(warning, src, configFiles)
		m.note(s.path, line, "%s", message)
		if retired, _, found := strings.Cut(message, " has no effect: "); found {
			s.remove(func(key string) bool { return strings.EqualFold(key, retired) })
		}
	}
	return cfg, save()
}

// keepOldPaths keeps relative paths pointing into the old folder.
func (m *migration) keepOldPaths(cfg *config.Config, src source, configFiles map[string]*configFile) {
	for _, setting := range cfg.Settings() {
		if s, _, _ := m.locate(setting.Source+": ", src, configFiles); setting.Source != "default" &&
			strings.Contains(setting.Value, m.stage) {
			separator := string(filepath.ListSeparator)
			if strings.HasSuffix(setting.Key, ".ssl.ca") {
				separator = ","
			}
			s.set(setting.Key, strings.ReplaceAll(strings.Join(cfg.Paths(setting), separator), m.stage, m.dir))
		}
	}
}

// locate splits a message about a new file into the old file's place and the rest.
func (m *migration) locate(
	text string, src source, configFiles map[string]*configFile,
) (s *configFile, line int, message string) {
	for name, s := range configFiles {
		if rest, ok := strings.CutPrefix(text, filepath.Join(m.stage, name)+":"); ok {
			number, message, _ := strings.Cut(rest, ": ")
			if line, _ = strconv.Atoi(number); line > len(s.rows) {
				line = 0
			}
			return s, line, message
		}
	}
	return configFiles[src.name], 0, text
}

package migrate

import (
	"errors"
	"path/filepath"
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
	if src.role == config.Node {
		m.checkAuthorization(main)
		// Muster looks for these beside its configuration, which is about to move.
		for _, usual := range [][2]string{{"plugin.yaml", "facts.yaml"}, {"classesfile", "classes.txt"}} {
			if path := filepath.Join(m.dir, usual[1]); main.get(usual[0]) == "" && textfile.Stat(path).Exists() {
				main.set(usual[0], path)
			}
		}
	}
	for _, s := range configFiles {
		m.preserveValues(s)
	}
	m.moveToNATS(main, src.role)

	cfg, err := m.load(src, configFiles)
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
func (m *migration) readFragments(src source, configFiles map[string]*configFile) error {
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
			configFiles[name], err = m.readConfigFile(path, prefix)
		}
	}
	return err
}

func (m *migration) checkAuthorization(main *configFile) {
	value, line := main.find("rpcauthorization")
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
	cfg, err := config.Load(config.Options{
		Role: src.role, File: filepath.Join(m.stage, src.name), Getenv: func(string) string { return "" },
	})
	var warnings []string
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
		warnings = invalid.Warnings
		for problem := range strings.Lines(errors.Join(invalid.Problems...).Error()) {
			s, line, message := m.locate(strings.TrimSpace(problem), src, configFiles)
			m.decide(s.path, line, "Muster refuses the new file until this is changed: %s", message)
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

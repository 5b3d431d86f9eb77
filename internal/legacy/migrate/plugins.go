package migrate

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/rubyclient"
	"example.org/muster/internal/pki"
)

// checkKeys reports the ssl provider's keys that Muster would refuse.
func (m *migration) checkKeys(cfg *config.Config) {
	if config.SecurityProvider.Get(cfg) != "ssl" {
		return
	}
	old := func(path string) string { return strings.Replace(path, m.stage, m.dir, 1) }
	files := []string{config.SSLServerPublic.Get(cfg), config.SSLClientPublic.Get(cfg)}
	if dir := config.SSLClientCertDir.Get(cfg); dir != "" {
		files = append(files, list(old(dir), ".pem")...)
	}
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return file == "" }) {
		file = old(file)
		if _, err := pki.ReadPublicKey(file); errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			m.note(file, 0, "this key cannot be read here, so its strength was not checked")
		} else if err != nil {
			m.decide(file, 0, "Muster refuses this key, on either wire: %s", strings.TrimPrefix(err.Error(), file+": "))
		}
	}
}

// list returns the files of a folder, which need not exist, that have an extension.
func list(dir, extension string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == extension {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// A pluginKind is a folder of Ruby plugins.
type pluginKind struct {
	folder string
	// builtIn lists the plugins whose work Muster does itself.
	builtIn string
	instead string
}

func pluginKinds() []pluginKind {
	return []pluginKind{
		{"data", "base result agent_data collective_data fact_data fstat_data service_data package_data",
			"Ruby agents can still call it, but filters and policies cannot; make its answer a fact"},
		{"discovery", "mc flatfile stdin choria", "pipe the names to `mco rpc --nodes -`"},
		{"facts", "base yaml_facts", "have facts.command print the facts"},
		{"registration", "base agentlist meta redis choria", "the broker's roster holds every node's facts, classes and agents"},
		{"security", "base psk ssl sshkey choria", "use x509"},
		{"connector", "base activemq rabbitmq redis nats", "use nats"},
		{"audit", "logfile choria", "ship the audit log, which is JSON lines"},
	}
}

// checkPlugins says what becomes of each plugin in libdir. cfg is nil if the new file is invalid.
func (m *migration) checkPlugins(main *configFile, role config.Role, cfg *config.Config) {
	var roots []string
	for _, r := range slices.Concat(main.rows, main.added) {
		if strings.EqualFold(r.key, "libdir") {
			for _, libdir := range filepath.SplitList(r.value) {
				roots = append(roots, filepath.Join(m.oldPath(libdir), "mcollective"))
			}
		}
	}
	for _, root := range roots {
		if role == config.Node {
			m.checkAgents(filepath.Join(root, "agent"), roots, cfg)
		}
		for _, path := range list(filepath.Join(root, "application"), ".rb") {
			m.checkApplication(path)
		}
		for _, path := range list(filepath.Join(root, "aggregate"), ".rb") {
			m.checkAggregate(path)
		}
		for _, kind := range pluginKinds() {
			for _, path := range list(filepath.Join(root, kind.folder), ".rb") {
				if !slices.Contains(strings.Fields(kind.builtIn), stem(path)) {
					m.decide(path, 0, "this %s plugin has no equivalent: %s", kind.folder, kind.instead)
				}
			}
		}
	}
}

// stem returns a file's name without its folder and extension.
func stem(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

func (m *migration) checkApplication(path string) {
	switch name := stem(path); {
	case slices.Contains(strings.Fields("completion describe_filter facts find help inventory ping plugin rpc"), name):
	case slices.Contains(m.Commands, name):
		m.decide(path, 0, "this application does not run, because `mco %s` is Muster's own command; "+
			"if the file is your own or has your changes, give it another name", name)
	case slices.Contains(strings.Fields("choria federation tasks"), name):
		m.note(path, 0, "this application is Choria's own, and needs Choria's brokers and agents")
	default:
		libdir := filepath.Dir(filepath.Dir(filepath.Dir(path)))
		if err := rubyclient.CheckLibdir(libdir); err != nil {
			m.decide(path, 0, "`mco %s` would not load this application: %v", name, err)
			return
		}
		m.note(path, 0, "`mco %s` runs this application, on a host that has Ruby and this folder in its client's libdir; "+
			"docs/ruby-clients.md says what it can use", name)
	}
}

func (m *migration) checkAggregate(path string) {
	if !slices.Contains(strings.Fields("base result summary sum average boolean_summary"), stem(path)) {
		m.note(path, 0, "mco runs this aggregate, on a host that has Ruby and this folder in its client's libdir")
	}
}

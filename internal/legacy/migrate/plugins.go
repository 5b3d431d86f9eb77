package migrate

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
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
		{"application", "completion describe_filter facts find help inventory ping plugin rpc service package " +
			"shell puppet",
			"call its agent with `mco rpc`, or write a playbook"},
		{"data", "base result agent_data collective_data fact_data fstat_data service_data package_data",
			"Ruby agents can still call it, but filters and policies cannot; make its answer a fact"},
		{"discovery", "mc flatfile stdin", "pipe the names to `mco rpc --nodes -`"},
		{"facts", "base yaml_facts", "have facts.command print the facts"},
		{"registration", "base agentlist meta redis", "the broker's roster holds every node's facts, classes and agents"},
		{"security", "base psk ssl sshkey", "use x509"},
		{"connector", "base activemq rabbitmq redis", "use nats"},
		{"audit", "logfile", "ship the audit log, which is JSON lines"},
		{"aggregate", "base result summary sum average boolean_summary", "summarize the output of --json"},
	}
}

func (m *migration) checkPlugins(main *configFile) {
	for _, r := range main.rows {
		if !strings.EqualFold(r.key, "libdir") {
			continue
		}
		for _, libdir := range filepath.SplitList(r.value) {
			root := filepath.Join(libdir, "mcollective")
			for _, path := range list(filepath.Join(root, "agent"), ".rb") {
				m.checkAgent(path)
			}
			for _, kind := range pluginKinds() {
				for _, path := range list(filepath.Join(root, kind.folder), ".rb") {
					if !slices.Contains(strings.Fields(kind.builtIn), strings.TrimSuffix(filepath.Base(path), ".rb")) {
						m.decide(path, 0, "this %s plugin has no equivalent: %s", kind.folder, kind.instead)
					}
				}
			}
		}
	}
}

func (m *migration) checkAgent(path string) {
	stem := strings.TrimSuffix(path, ".rb")
	switch name := filepath.Base(stem); {
	case name == "rpcutil" || name == "discovery":
	case !textfile.Stat(stem + ".ddl").Exists():
		m.decide(path, 0, "this agent has no %s.ddl beside it, and only agents with a DDL run under Muster", name)
	default:
		m.note(path, 0, "this agent runs in a child process, so keep Ruby and the MCollective library installed")
	}
}

package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/config"
	"example.org/muster/internal/mcod/lab/labtrust"
	"example.org/muster/internal/wire/protocol"
)

const defaultNodes = 12

// A writer creates the files that a spec asks for and that the lab's folder lacks.
type writer struct {
	Spec
	Files
	warn  func(string)
	port  string
	trust *labtrust.Fleet
}

// Write makes the files that spec.Dir lacks. It changes no file that is there,
// except to turn on further agents.
func Write(spec Spec, warn func(string)) (_ *Files, err error) {
	if spec.Dir, err = filepath.Abs(spec.Dir); err != nil {
		return nil, err
	}
	w := &writer{Spec: spec, Files: Files{Dir: spec.Dir}, warn: warn}
	if err := w.readNodes(); err != nil {
		return nil, err
	}
	isNew := !exists(w.BrokerConfig())
	if err := w.applyDefaults(isNew); err != nil {
		return nil, err
	}
	newNodes, err := w.missingNodes()
	if err != nil {
		return nil, err
	}
	for _, identity := range w.Files.Nodes {
		if !isNew && len(w.Agents) > 0 {
			if err := w.credentials(nil); err != nil {
				return nil, err
			}
			if err := w.enableAgents(identity); err != nil {
				return nil, err
			}
		}
	}
	newUsers := slices.DeleteFunc(slices.Clone(w.Users), func(name string) bool { return exists(w.UserConfig(name)) })
	if !isNew && len(newNodes)+len(newUsers) == 0 {
		return &w.Files, nil
	}

	w.trust = nil
	if err := w.credentials(newNodes); err != nil {
		return nil, err
	}
	for _, name := range newUsers {
		if !isNew {
			warn(fmt.Sprintf("%s is new to this lab, and the policies that are there were left as they are", name))
		}
		lines := w.connection(w.trust.Users[name], "identity = control.lab")
		if err := writeLines(w.UserConfig(name), lines...); err != nil {
			return nil, err
		}
	}
	for _, m := range newNodes {
		if err := w.writeNode(m); err != nil {
			return nil, err
		}
	}
	if isNew {
		own := []string{
			"identity = broker.lab",
			"statedir = state",
			"broker.host = 127.0.0.1",
			"broker.port = " + w.port,
		}
		if err := writeLines(w.BrokerConfig(), append(own, w.trust.Broker.Lines()...)...); err != nil {
			return nil, err
		}
	}
	return &w.Files, w.readNodes()
}

// applyDefaults validates the spec, and fills in its empty fields from the existing
// lab or the defaults.
func (w *writer) applyDefaults(isNew bool) (err error) {
	for _, name := range slices.Concat(w.Users, w.Agents) {
		if !protocol.ValidName(name) {
			return fmt.Errorf("%q cannot name a user or an agent: use letters, digits and _ . -", name)
		}
	}
	known := append([]string{"rpcutil", "data", protocol.AuditAgent, "bundle"}, w.Known...)
	for _, name := range w.Agents {
		if !slices.Contains(known, name) {
			w.warn(fmt.Sprintf("%s is not a built-in agent, so it only gets a policy%s", name, suggest.Hint(name, known)))
		}
	}
	if !slices.Contains([]string{"", "x509", "psk", "sshkey"}, w.Security) {
		return fmt.Errorf("--security is x509, psk or sshkey, not %q", w.Security)
	}
	if isNew {
		w.Security = cmp.Or(w.Security, "x509")
		if len(w.Users) == 0 {
			w.Users = []string{"operator"}
		}
		w.User = w.Users[0]
		w.port, err = FreePort()
		return err
	}

	broker, err := config.Load(config.Options{Role: config.Broker, File: w.BrokerConfig()})
	if err != nil {
		return err
	}
	w.port = broker.Text(config.BrokerPort)
	files, _ := filepath.Glob(filepath.Join(w.Files.Dir, "users", "*.cfg")) // A bad pattern finds none.
	var users []string
	for _, file := range files {
		users = append(users, strings.TrimSuffix(filepath.Base(file), ".cfg"))
	}
	admins := slices.DeleteFunc(config.BrokerAdmins.Get(broker),
		func(name string) bool { return !slices.Contains(users, name) })
	var all []string
	for _, name := range slices.Concat(w.Users, admins, users) {
		if !slices.Contains(all, name) {
			all = append(all, name)
		}
	}
	if len(all) == 0 {
		return fmt.Errorf("the lab in %s has no user; add one with --user", w.Files.Dir)
	}
	w.Users, w.User = all, all[0]
	if len(users) > 0 {
		user, err := config.Load(config.Options{Role: config.Client, File: w.UserConfig(users[0])})
		if err != nil {
			return err
		}
		if has := config.SecurityProvider.Get(user); w.Security != "" && w.Security != has {
			return fmt.Errorf("the lab in %s uses %s, not %s", w.Files.Dir, has, w.Security)
		}
		w.Security = config.SecurityProvider.Get(user)
	}
	return nil
}

func (w *writer) credentials(newNodes []nodeSpec) (err error) {
	if w.trust != nil {
		return nil
	}
	opts := labtrust.Options{
		Dir:      filepath.Join(w.Files.Dir, "credentials"),
		Security: cmp.Or(w.Security, "x509"),
		Users:    w.Users,
	}
	for _, m := range newNodes {
		opts.Nodes = append(opts.Nodes, m.identity)
	}
	w.trust, err = labtrust.Make(opts)
	return err
}

func (w *writer) connection(credentials labtrust.Settings, own ...string) []string {
	return slices.Concat(own, []string{"plugin.nats.pool.1.host = 127.0.0.1", "plugin.nats.pool.1.port = " + w.port},
		credentials.Lines())
}

func (w *writer) writeNode(m nodeSpec) error {
	path := w.NodeConfig(m.identity)
	dir := filepath.Dir(path)
	agents := append([]string{"rpcutil"}, w.Agents...)
	err := errors.Join(writeFile(filepath.Join(dir, "facts.yaml"), m.facts),
		writeFile(filepath.Join(dir, "classes.txt"), m.classes))
	for _, agent := range agents {
		err = errors.Join(err, w.writePolicy(dir, agent))
	}
	if err != nil {
		return err
	}
	return writeLines(path, w.connection(w.trust.Nodes[m.identity], "identity = "+m.identity, "statedir = state",
		"agents = "+strings.Join(agents, ", "), "facts.builtin = false", "plugin.yaml = facts.yaml",
		"classesfile = classes.txt", "plugin.rpcaudit.logfile = audit.log", noRebootLine)...)
}

func (w *writer) writePolicy(nodeDir, agent string) error {
	path := filepath.Join(nodeDir, "policies", agent+".policy")
	if exists(path) {
		return nil
	}
	lines := []string{"policy default deny"}
	for _, name := range w.Users {
		lines = append(lines, "allow\t"+w.trust.Callers[name]+"\t*\t*\t*")
	}
	return writeLines(path, lines...)
}

// enableAgents adds the requested agents to the configuration of an existing node.
func (w *writer) enableAgents(identity string) error {
	path := w.NodeConfig(identity)
	cfg, err := config.Load(config.Options{Role: config.Node, File: path})
	if err != nil || !cfg.IsSet(config.Agents) {
		return err
	}
	agents := config.Agents.Get(cfg)
	had := len(agents)
	for _, agent := range w.Agents {
		if !slices.Contains(agents, agent) {
			agents = append(agents, agent)
			err = errors.Join(err, w.writePolicy(filepath.Dir(path), agent))
		}
	}
	if err != nil || len(agents) == had {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	added := "\nagents = " + strings.Join(agents, ", ") + "\n"
	if !cfg.IsSet(config.SystemAllowReboot) { // An earlier release wrote the file.
		added += noRebootLine + "\n"
	}
	_, err = f.WriteString(added)
	return errors.Join(err, f.Close())
}

func writeLines(path string, lines ...string) error {
	return writeFile(path, []byte(strings.Join(lines, "\n")+"\n"))
}

// writeFile writes a file that only its owner can read, because a configuration may
// hold a pre-shared key.
func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

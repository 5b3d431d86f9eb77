// Package labtrust makes the credentials of a lab. Under every provider each
// identity has a certificate of its own for TLS, so the broker confines it.
package labtrust

import (
	"crypto"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/pki"
)

const lifetime = 10 * 365 * 24 * time.Hour

// Options says whom to make credentials for.
type Options struct {
	// Dir holds only the credentials. Make restricts it to the current user.
	Dir string
	// Security is "x509", "psk" or "sshkey".
	Security string
	// Users may be empty. The first is the administrator.
	Users, Nodes []string
	// Hosts are names and addresses of the broker, beside those of loopback.
	Hosts []string
}

// Settings are configuration keys with their values. Paths are absolute. They
// leave out a node's identity and the broker's address.
type Settings map[string]string

// Lines returns the settings as the sorted lines of a configuration file.
func (s Settings) Lines() []string {
	lines := make([]string, 0, len(s))
	for _, key := range slices.Sorted(maps.Keys(s)) {
		lines = append(lines, key+" = "+s[key])
	}
	return lines
}

// A Fleet is the configuration of each part of a lab.
type Fleet struct {
	Broker       Settings
	Users, Nodes map[string]Settings
	// Callers has each user's caller id, for policies.
	Callers map[string]string
}

type lab struct {
	Options
	authorities map[pki.Role]*pki.Authority
	psk         string
}

// Make writes the credentials that opts.Dir lacks, and returns the settings
// that use them.
func Make(opts Options) (*Fleet, error) {
	callerKind, ok := map[string]string{"x509": "cert", "psk": "identity", "sshkey": "sshkey"}[opts.Security]
	if !ok {
		return nil, fmt.Errorf("unknown security provider %q: use x509, psk or sshkey", opts.Security)
	}
	l := &lab{Options: opts, authorities: map[pki.Role]*pki.Authority{}}
	if err := l.prepare(); err != nil {
		return nil, err
	}
	var g errgroup.Group
	g.SetLimit(runtime.GOMAXPROCS(0))
	for role, names := range map[pki.Role][]string{pki.Broker: {"broker"}, pki.Caller: l.Users, pki.Node: l.Nodes} {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			g.Go(func() error { return l.writeCredentials(role, name) })
		}
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	if l.Security == "sshkey" {
		if err := l.writeKnownHosts(); err != nil {
			return nil, err
		}
	}

	fleet := &Fleet{Users: map[string]Settings{}, Nodes: map[string]Settings{}, Callers: map[string]string{}}
	fleet.Broker = Settings{
		"broker.tls.cert":    l.file(pki.Broker, "broker.pem"),
		"broker.tls.key":     l.file(pki.Broker, "broker.key"),
		"broker.node_ca":     l.ca(pki.Node, ".pem"),
		"broker.node_ca_key": l.ca(pki.Node, ".key"),
		"broker.caller_ca":   l.ca(pki.Caller, ".pem"),
	}
	for _, name := range l.Nodes {
		fleet.Nodes[name] = l.settings(pki.Node, name)
	}
	for _, name := range l.Users {
		fleet.Users[name], fleet.Callers[name] = l.settings(pki.Caller, name), callerKind+"="+name
	}
	if len(l.Users) > 0 {
		fleet.Broker["broker.admins"] = l.Users[0]
		fleet.Users[l.Users[0]]["plugin.x509.caller_ca_key"] = l.ca(pki.Caller, ".key")
	}
	return fleet, nil
}

func (l *lab) ca(role pki.Role, suffix string) string {
	return filepath.Join(l.Dir, string(role)+"-ca"+suffix)
}

func (l *lab) file(role pki.Role, name string) string {
	return filepath.Join(l.Dir, string(role)+"s", name)
}

// absent reports whether a file is known not to exist. It returns false on other
// errors, so that an unreadable file is not replaced.
func absent(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// prepare creates the directories, the CAs and the pre-shared key, unless they
// exist.
func (l *lab) prepare() (err error) {
	if l.Dir, err = filepath.Abs(l.Dir); err != nil {
		return err
	}
	if err := os.MkdirAll(l.Dir, 0o700); err != nil {
		return err
	}
	if err := atomicfile.Restrict(l.Dir); err != nil {
		return err
	}
	for _, role := range []pki.Role{pki.Broker, pki.Caller, pki.Node} {
		if err := os.MkdirAll(l.file(role, ""), 0o700); err != nil {
			return err
		}
	}
	for _, role := range []pki.Role{pki.Caller, pki.Node} {
		if absent(l.ca(role, ".pem")) {
			ca, err := pki.NewAuthority(role)
			if err != nil {
				return err
			}
			if err := writePair(l.ca(role, ""), ca.Key, pki.EncodeCertificates(ca.Cert)); err != nil {
				return err
			}
		}
		if l.authorities[role], err = pki.LoadAuthority(l.ca(role, ".pem"), l.ca(role, ".key")); err != nil {
			return err
		}
	}
	l.authorities[pki.Broker] = l.authorities[pki.Node]
	if l.Security != "psk" {
		return nil
	}
	path := filepath.Join(l.Dir, "psk")
	if absent(path) {
		if err := atomicfile.WritePrivate(path, []byte(rand.Text()+"\n")); err != nil {
			return err
		}
	}
	text, err := textfile.Read(path)
	l.psk = strings.TrimSpace(string(text))
	return err
}

// writePair writes a key and its certificate. It does not sync them, because a lab
// has thousands of keys and can recreate them.
func writePair(base string, key crypto.Signer, cert []byte) error {
	text, err := pki.EncodeKey(key)
	if err != nil {
		return err
	}
	if err := os.WriteFile(base+".key", text, 0o600); err != nil {
		return err
	}
	return os.WriteFile(base+".pem", cert, 0o644)
}

func (l *lab) writeCredentials(role pki.Role, name string) error {
	if err := pki.CheckName(name); err != nil {
		return err
	}
	base := l.file(role, name)
	if absent(base + ".pem") {
		key := pki.NewKey()
		cert, err := l.authorities[role].Issue(pki.Request{
			Role: role, Name: name, Key: key.Public(), Lifetime: lifetime,
			Hosts: append([]string{"localhost", "127.0.0.1", "::1"}, l.Hosts...),
		})
		if err != nil {
			return err
		}
		if err := writePair(base, key, pki.EncodeCertificates(cert)); err != nil {
			return err
		}
	}
	if l.Security != "sshkey" || role == pki.Broker || !absent(base+".ssh.pub") {
		return nil
	}
	key := pki.NewKey()
	block, err := ssh.MarshalPrivateKey(key, name)
	if err != nil {
		return err
	}
	public, err := ssh.NewPublicKey(key.Public())
	if err != nil {
		return err
	}
	if err := os.WriteFile(base+".ssh", pem.EncodeToMemory(block), 0o600); err != nil {
		return err
	}
	return os.WriteFile(base+".ssh.pub", ssh.MarshalAuthorizedKey(public), 0o644)
}

// writeKnownHosts lists the nodes that the file does not yet name.
func (l *lab) writeKnownHosts() error {
	path := filepath.Join(l.Dir, "known_hosts")
	text, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listed := map[string]bool{}
	for word := range strings.FieldsSeq(string(text)) {
		listed[word] = true
	}
	if len(text) > 0 && text[len(text)-1] != '\n' {
		text = append(text, '\n')
	}
	for _, name := range l.Nodes {
		if !listed[name] {
			public, err := os.ReadFile(l.file(pki.Node, name+".ssh.pub"))
			if err != nil {
				return err
			}
			text = append(append(text, name+" "...), public...)
		}
	}
	return os.WriteFile(path, text, 0o644)
}

func (l *lab) settings(role pki.Role, name string) Settings {
	base := l.file(role, name)
	s := Settings{"securityprovider": l.Security, "plugin.x509.caller_ca": l.ca(pki.Caller, ".pem")}
	if l.Security == "x509" {
		s["plugin.x509.cert"] = base + ".pem"
		s["plugin.x509.key"] = base + ".key"
		s["plugin.x509.node_ca"] = l.ca(pki.Node, ".pem")
		if role == pki.Caller {
			s["plugin.x509.cache"] = base + ".verified"
		}
		return s
	}
	const tls = "plugin.nats.pool.1.ssl."
	s[tls+"cert"], s[tls+"key"], s[tls+"ca"] = base+".pem", base+".key", l.ca(pki.Node, ".pem")
	if l.Security == "sshkey" {
		// A client needs this too, to verify the requests of stored jobs.
		s["plugin.sshkey.server.authorized_keys"] = l.file(pki.Caller, "%u.ssh.pub")
	}
	switch {
	case l.Security == "psk":
		s["plugin.psk"] = l.psk
		if role == pki.Caller {
			s["plugin.psk.callertype"], s["identity"] = "identity", name
		}
	case role == pki.Caller:
		s["plugin.sshkey.client.user"], s["plugin.sshkey.client.private_key"] = name, base+".ssh"
		s["plugin.sshkey.client.known_hosts"] = filepath.Join(l.Dir, "known_hosts")
	default:
		s["plugin.sshkey.server.private_key"] = base + ".ssh"
		s["plugin.sshkey.server.sshd_config"] = "none" // A lab does not depend on the host's sshd.
	}
	return s
}

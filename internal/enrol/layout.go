// Package enrol sets up a fleet's hosts and operators: the files that
// `mcod init` and `mcod join` write, join tokens, and the caller CA's work on an
// administrator's machine. Package registrar is the broker's side of it.
package enrol

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
)

// The files of a configuration directory, as its own settings name them.
const (
	nodeCAFile     = "ca/node-ca.pem"
	callerCAFile   = "ca/caller-ca.pem"
	nodeCAKeyFile  = "broker/node-ca.key"
	brokerCertFile = "broker/broker.pem"
	brokerKeyFile  = "broker/broker.key"
	callerCAKey    = "admin/caller-ca.key"
	nodeCertFile   = "node/node.pem"
	nodeKeyFile    = "node/node.key"
	defaultPolicy  = "default.policy"
)

// A folder is a configuration directory.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), filepath.FromSlash(name)) }

// make creates the directory. Under Windows's ProgramData every user could add
// files to it, and so settings, unless it is closed.
func (f folder) make() error {
	if err := os.MkdirAll(string(f), 0o755); err != nil || runtime.GOOS != "windows" {
		return err
	}
	if f.isSystem() {
		return atomicfile.Restrict(filepath.Dir(string(f)))
	}
	return atomicfile.Restrict(string(f))
}

// has is true of a file that cannot be examined, so that it is never replaced unseen.
func (f folder) has(name string) bool {
	_, err := os.Lstat(f.path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

func (f folder) startsWith(name, header string) bool {
	text, err := textfile.Read(f.path(name))
	return err == nil && strings.HasPrefix(string(text), header)
}

// write stores a file that is no secret.
func (f folder) write(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(f.path(name)), 0o755); err != nil {
		return err
	}
	return atomicfile.Write(f.path(name), data, 0o644)
}

func (f folder) writeNew(name string, data []byte) error {
	if f.has(name) {
		return nil
	}
	return f.write(name, data)
}

// key returns the key in a file, which it makes if need be.
func (f folder) key(name string) (crypto.Signer, error) {
	if f.has(name) {
		return pki.ReadKey(f.path(name))
	}
	key := pki.NewKey()
	return key, pki.WriteKey(f.path(name), key)
}

func (f folder) isSystem() bool { return string(f) == config.SystemDirs()[0] }

// stateDir returns the statedir setting for a daemon configured in f. Outside
// the system's directories, all of a host's files stay together.
func (f folder) stateDir(suffix string) string {
	if f.isSystem() {
		return config.DefaultStateDir() + suffix
	}
	return "state" + suffix
}

// settings builds the text of a configuration file.
type settings struct{ strings.Builder }

func newSettings(header string) *settings {
	s := &settings{}
	s.WriteString(header + "\n")
	return s
}

func (s *settings) set(key, value string) { fmt.Fprintf(s, "%s = %s\n", key, value) }

func (s *settings) bytes() []byte { return []byte(s.String()) }

// connect adds what a node and a client alike need to reach the brokers.
func (s *settings) connect(brokers []string, cert, key string) {
	s.set("securityprovider", "x509")
	s.set("plugin.x509.cert", cert)
	s.set("plugin.x509.key", key)
	s.set("plugin.x509.node_ca", nodeCAFile)
	s.set("plugin.x509.caller_ca", callerCAFile)
	for i, address := range brokers {
		host, port, _ := net.SplitHostPort(address) // Each has passed BrokerAddress.
		s.set(fmt.Sprintf("plugin.nats.pool.%d.host", i+1), host)
		s.set(fmt.Sprintf("plugin.nats.pool.%d.port", i+1), port)
	}
	if len(brokers) > 1 {
		s.set("plugin.nats.randomize", "true")
	}
}

// BrokerAddress returns HOST or HOST:PORT as host:port, or says why it is neither.
func BrokerAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.Trim(text, "[]"), "4222"
	}
	if port == "" || len(port) > 5 || strings.Trim(port, "0123456789") != "" || net.ParseIP(host) == nil && pki.CheckName(host) != nil {
		return "", fmt.Errorf("%.80q is not a broker's address: use HOST or HOST:PORT", text)
	}
	return net.JoinHostPort(host, port), nil
}

// PolicyLine is the rule that allows an operator everything.
func PolicyLine(operator string) string { return "allow\t" + pki.CallerPrefix + operator + "\t*\t*\t*" }

func firstPolicy(operator string) []byte {
	return []byte("# Judges every agent that has no policy file of its own.\n" +
		"# Fields are separated by tabs: callers, actions, facts, classes.\n" +
		"policy default deny\n" + PolicyLine(operator) + "\n")
}

// awaitValidity waits out the second by which a certificate that follows a
// revocation may lie ahead.
func awaitValidity(cert *x509.Certificate) {
	time.Sleep(min(time.Until(cert.NotBefore), 2*time.Second))
}

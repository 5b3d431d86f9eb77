// Package trust turns a node's or a client's configuration into its security
// provider and its logins to the brokers.
package trust

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"example.org/muster/internal/base/localuser"
	"example.org/muster/internal/config"
	"example.org/muster/security"
	"example.org/muster/security/psk"
	"example.org/muster/security/sshkey"
	"example.org/muster/security/x509"
)

// Options connect a provider to its user. Both fields may be nil.
type Options struct {
	// Passphrase asks for that of a key, on the first signature.
	Passphrase func(prompt string) ([]byte, error)
	// Warn may be called at any time, and concurrently.
	Warn func(string)
}

// Provider returns the configured provider, for the side that cfg.Role names.
func Provider(cfg *config.Config, opts Options) (p security.Provider, err error) {
	if opts.Warn == nil {
		opts.Warn = func(string) {}
	}
	node := ""
	if cfg.Role() == config.Node {
		node = cfg.String("identity")
	} else {
		warnOfExpiry(cfg, opts.Warn)
	}
	scheme := cfg.String("securityprovider")
	switch scheme {
	case "psk":
		p, err = pskProvider(cfg, node, opts)
	case "sshkey":
		p, err = sshkeyProvider(cfg, node, opts)
	case "ssl":
		p, err = sslProvider(cfg, node)
	default:
		p, err = x509Provider(cfg, node)
	}
	if err != nil {
		return nil, fmt.Errorf("securityprovider %s: %w", scheme, err)
	}
	return p, nil
}

// Require reports those of keys that have no value.
func Require(cfg *config.Config, keys ...string) error {
	var missing []error
	for _, key := range keys {
		if cfg.String(key) == "" {
			missing = append(missing, fmt.Errorf("%s is not set in %s", key, cfg.File()))
		}
	}
	return errors.Join(missing...)
}

// RevokedFile is where a node keeps the callers' revocation lists.
func RevokedFile(cfg *config.Config) string {
	return filepath.Join(cfg.Path("statedir"), "revoked-callers.pem")
}

func x509Provider(cfg *config.Config, node string) (security.Provider, error) {
	opts := x509.Options{
		Node: node, CertFile: cfg.Path("plugin.x509.cert"), KeyFile: cfg.Path("plugin.x509.key"),
		CallerCAFile: cfg.Path("plugin.x509.caller_ca"), NodeCAFile: cfg.Path("plugin.x509.node_ca"),
		Callers: cfg.List("plugin.x509.callers"), CRLFile: cfg.Path("plugin.x509.crl"),
	}
	peers := "plugin.x509.node_ca"
	if node != "" {
		peers, opts.RevokedFile = "plugin.x509.caller_ca", RevokedFile(cfg)
	} else {
		opts.CacheFile = cacheFile(cfg)
	}
	if err := Require(cfg, "plugin.x509.cert", "plugin.x509.key", peers); err != nil {
		return nil, err
	}
	return x509.New(opts)
}

// cacheFile returns where a client remembers verified certificates, or "".
func cacheFile(cfg *config.Config) string {
	switch file := cfg.Path("plugin.x509.cache"); {
	case filepath.Base(file) == "none":
		return ""
	case file != "":
		return file
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	fleet := sha256.Sum256([]byte(cfg.Path("plugin.x509.node_ca") + "\x00" + cfg.Path("plugin.x509.cert")))
	return filepath.Join(dir, "muster", fmt.Sprintf("verified-%x", fleet[:8]))
}

func sslProvider(cfg *config.Config, node string) (security.Provider, error) {
	needed := []string{"plugin.ssl_server_public", "plugin.ssl_client_public", "plugin.ssl_client_private"}
	if node != "" {
		needed = []string{"plugin.ssl_server_private", "plugin.ssl_client_cert_dir"}
	}
	if err := Require(cfg, needed...); err != nil {
		return nil, err
	}
	return x509.NewSSL(x509.SSLOptions{
		Node:              node,
		ServerPrivateFile: cfg.Path("plugin.ssl_server_private"), ClientDir: cfg.Path("plugin.ssl_client_cert_dir"),
		ServerPublicFile: cfg.Path("plugin.ssl_server_public"),
		ClientPublicFile: cfg.Path("plugin.ssl_client_public"), ClientPrivateFile: cfg.Path("plugin.ssl_client_private"),
	})
}

func pskProvider(cfg *config.Config, node string, opts Options) (security.Provider, error) {
	const shortKey = 16
	if err := Require(cfg, "plugin.psk"); err != nil {
		return nil, err
	}
	key := cfg.String("plugin.psk")
	p, err := psk.New(psk.Options{Key: key, Node: node, CallerType: cfg.String("plugin.psk.callertype"), Identity: cfg.String("identity")})
	if err != nil {
		return nil, fmt.Errorf("%s: plugin.psk: %w", cfg.Source("plugin.psk"), err)
	}
	if node != "" && len(key) < shortKey {
		opts.Warn(fmt.Sprintf("%s: plugin.psk is shorter than %d characters, and the broker could guess it", cfg.Source("plugin.psk"), shortKey))
	}
	return p, nil
}

func sshkeyProvider(cfg *config.Config, node string, opts Options) (security.Provider, error) {
	prefix := "plugin.sshkey.client."
	if node != "" {
		prefix = "plugin.sshkey.server."
	}
	o := sshkey.Options{
		Node: node, PrivateKeyFile: cfg.Path(prefix + "private_key"),
		AuthorizedKeys: cfg.Path(prefix + "authorized_keys"), PublicKeyDir: cfg.Path(prefix + "publickey_dir"),
		SendKey: cfg.Bool(prefix + "send_key"), LearnKeys: cfg.Bool(prefix + "learn_public_keys"),
		OverwriteKeys: cfg.Bool(prefix + "overwrite_stored_keys"), Warn: opts.Warn,
	}
	if node != "" {
		if o.PrivateKeyFile == "" {
			o.PrivateKeyFile = hostKey()
		}
		if o.LearnKeys {
			opts.Warn(prefix + "learn_public_keys is on: whoever first signs as a user becomes that user")
		}
		return sshkey.New(o)
	}

	if o.User = cfg.String(prefix + "user"); o.User == "" {
		var err error
		if o.User, err = localuser.Name(); err != nil {
			return nil, fmt.Errorf("%w; set %suser", err, prefix)
		}
	}
	if o.AgentSocket = os.Getenv("SSH_AUTH_SOCK"); runtime.GOOS == "windows" {
		o.AgentSocket = cmp.Or(o.AgentSocket, `\\.\pipe\openssh-ssh-agent`)
	}
	o.Passphrase = opts.Passphrase
	if passphrase := cfg.String(prefix + "private_key_passphrase"); passphrase != "" {
		o.Passphrase = func(string) ([]byte, error) { return []byte(passphrase), nil }
	}
	if o.KnownHosts = cfg.Path(prefix + "known_hosts"); cmp.Or(o.KnownHosts, o.PublicKeyDir, o.AuthorizedKeys) == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, fmt.Errorf("%w; set %sknown_hosts", err, prefix)
		}
		o.KnownHosts = filepath.Join(home, ".ssh", "known_hosts")
	}
	return sshkey.New(o)
}

// hostKey returns the best of sshd's keys, or "" if there is none.
func hostKey() string {
	dir := "/etc/ssh"
	if runtime.GOOS == "windows" {
		dir = filepath.Join(os.Getenv("ProgramData"), "ssh")
	}
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		path := filepath.Join(dir, "ssh_host_"+kind+"_key")
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

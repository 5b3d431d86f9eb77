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
	"strings"

	"example.org/muster/internal/base/localuser"
	"example.org/muster/internal/config"
	"example.org/muster/security"
	"example.org/muster/security/psk"
	"example.org/muster/security/sshkey"
	"example.org/muster/security/x509"
)

// Options connect a provider to its user. Both fields may be nil.
type Options struct {
	// Passphrase asks the user for a key's passphrase, at the first signature.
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
		node = config.Identity.Get(cfg)
	} else {
		warnOfExpiry(cfg, opts.Warn)
	}
	scheme := config.SecurityProvider.Get(cfg)
	switch scheme {
	case "psk":
		p, err = pskProvider(cfg, node)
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

// Require returns an error that names each of the keys that has no value.
func Require(cfg *config.Config, keys ...config.Key) error {
	var missing []error
	for _, key := range keys {
		if cfg.Text(key) == "" {
			missing = append(missing, fmt.Errorf("%s is not set in %s", key.Name(), cfg.File()))
		}
	}
	return errors.Join(missing...)
}

func x509Provider(cfg *config.Config, node string) (security.Provider, error) {
	opts := x509.Options{
		Node: node, CertFile: config.X509Cert.Get(cfg), KeyFile: config.X509Key.Get(cfg),
		CallerCAFile: config.X509CallerCA.Get(cfg), NodeCAFile: config.X509NodeCA.Get(cfg),
		Callers: config.X509Callers.Get(cfg), CRLFile: config.X509CRL.Get(cfg),
	}
	peers := config.X509NodeCA
	if node != "" {
		peers, opts.RevokedFile = config.X509CallerCA, RevokedFile(cfg)
	} else {
		opts.CacheFile = cacheFile(cfg)
	}
	if err := Require(cfg, config.X509Cert, config.X509Key, peers); err != nil {
		return nil, err
	}
	return x509.New(opts)
}

// cacheFile returns where a client remembers verified certificates, or "".
func cacheFile(cfg *config.Config) string {
	switch file := config.X509Cache.Get(cfg); {
	case filepath.Base(file) == "none":
		return ""
	case file != "":
		return file
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	fleet := sha256.Sum256([]byte(config.X509NodeCA.Get(cfg) + "\x00" + config.X509Cert.Get(cfg)))
	return filepath.Join(dir, "muster", fmt.Sprintf("verified-%x", fleet[:8]))
}

func sslProvider(cfg *config.Config, node string) (security.Provider, error) {
	needed := []config.Key{config.SSLServerPublic, config.SSLClientPublic, config.SSLClientPrivate}
	if node != "" {
		needed = []config.Key{config.SSLServerPrivate, config.SSLClientCertDir}
	}
	if err := Require(cfg, needed...); err != nil {
		return nil, err
	}
	return x509.NewSSL(x509.SSLOptions{
		Node:              node,
		ServerPrivateFile: config.SSLServerPrivate.Get(cfg), ClientDir: config.SSLClientCertDir.Get(cfg),
		ServerPublicFile: config.SSLServerPublic.Get(cfg),
		ClientPublicFile: config.SSLClientPublic.Get(cfg), ClientPrivateFile: config.SSLClientPrivate.Get(cfg),
	})
}

func pskProvider(cfg *config.Config, node string) (security.Provider, error) {
	const shortKey = 16
	if err := Require(cfg, config.PSK); err != nil {
		return nil, err
	}
	key := config.PSK.Get(cfg)
	p, err := psk.New(psk.Options{
		Key: key, Node: node, CallerType: config.PSKCallerType.Get(cfg), Identity: config.Identity.Get(cfg),
	})
	if err != nil {
		return nil, fmt.Errorf("%s: plugin.psk: %w", cfg.Source(config.PSK), err)
	}
	// A client accepts a short key, so that it can reach nodes of earlier releases to replace it.
	if node != "" && len(key) < shortKey {
		return nil, fmt.Errorf("%s: plugin.psk is shorter than %d characters, so the broker could guess it; "+
			"make one with `head -c 24 /dev/urandom | base64`", cfg.Source(config.PSK), shortKey)
	}
	return p, nil
}

func sshkeyProvider(cfg *config.Config, node string, opts Options) (security.Provider, error) {
	side := config.SSHKeyClient
	if node != "" {
		side = config.SSHKeyServer
	}
	o := sshkey.Options{
		Node: node, PrivateKeyFile: side.PrivateKey().Get(cfg),
		AuthorizedKeys: side.AuthorizedKeys().Get(cfg), PublicKeyDir: side.PublicKeyDir().Get(cfg),
		LearnKeys:     side.LearnPublicKeys().Get(cfg),
		OverwriteKeys: side.OverwriteStoredKeys().Get(cfg), RevokedKeys: side.RevokedKeys().Get(cfg),
		Warn: opts.Warn,
	}
	o.SendKey, o.SendKeyFile = side.SendKey().Get(cfg)
	if node != "" {
		o.SSHDConfig = sshdConfig(cfg)
		// A host need not have sshd, but a misspelt path would turn its revocations off.
		if _, err := os.Stat(o.SSHDConfig); err != nil && o.SSHDConfig != "" && cfg.IsSet(config.SSHDConfig) {
			return nil, fmt.Errorf("%s: %s must be a file, or none: %w", cfg.Source(config.SSHDConfig), config.SSHDConfig, err)
		}
		if o.PrivateKeyFile == "" {
			o.PrivateKeyFile = cmp.Or(privateKeyBeside(o.SendKeyFile), hostKey())
		}
		if o.LearnKeys && o.PublicKeyDir != "" {
			opts.Warn(side.LearnPublicKeys().Name() + " is on: whoever first signs as a user becomes that user")
		}
		return sshkey.New(o)
	}

	o.User = side.User().Get(cfg)
	if o.User == "" {
		var err error
		o.User, err = localuser.Name()
		if err != nil {
			return nil, fmt.Errorf("%w; set %s", err, side.User())
		}
	}
	o.AgentSocket = os.Getenv("SSH_AUTH_SOCK")
	if runtime.GOOS == "windows" {
		o.AgentSocket = cmp.Or(o.AgentSocket, `\\.\pipe\openssh-ssh-agent`)
	}
	o.CallerAuthorizedKeys = config.SSHKeyServer.AuthorizedKeys().Get(cfg)
	o.CallerPublicKeyDir = config.SSHKeyServer.PublicKeyDir().Get(cfg)
	o.Passphrase = opts.Passphrase
	if passphrase := side.PrivateKeyPassphrase().Get(cfg); passphrase != "" {
		o.Passphrase = func(string) ([]byte, error) { return []byte(passphrase), nil }
	}
	o.KnownHosts = side.KnownHosts().Get(cfg)
	if cmp.Or(o.KnownHosts, o.PublicKeyDir, o.AuthorizedKeys) == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, fmt.Errorf("%w; set %s", err, side.KnownHosts())
		}
		o.KnownHosts = filepath.Join(home, ".ssh", "known_hosts")
	}
	return sshkey.New(o)
}

// privateKeyBeside returns the private key of a .pub file, or "" if there is none.
func privateKeyBeside(public string) string {
	private, isPublic := strings.CutSuffix(public, ".pub")
	if _, err := os.Stat(private); err != nil || !isPublic {
		return ""
	}
	return private
}

// sshdConfig returns the path of sshd's settings, or "" if the node is not to read them.
func sshdConfig(cfg *config.Config) string {
	if file := config.SSHDConfig.Get(cfg); filepath.Base(file) != "none" {
		return file
	}
	return ""
}

// CheckRevokedSSHKeys returns an error if a node under sshkey cannot tell which keys are revoked.
func CheckRevokedSSHKeys(cfg *config.Config) error {
	return sshkey.CheckRevokedKeys(sshkey.Options{
		SSHDConfig: sshdConfig(cfg), RevokedKeys: config.SSHKeyServer.RevokedKeys().Get(cfg),
	})
}

// hostKey returns the path of sshd's Ed25519, ECDSA or RSA host key, in that order of
// preference, or "" if there is none.
func hostKey() string {
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		path := filepath.Join(config.SSHDir(), "ssh_host_"+kind+"_key")
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

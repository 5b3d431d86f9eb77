package config

import (
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

func trustKeys() []Key {
	return slices.Concat(x509Keys(), sslKeys(), pskKeys(), sshkeyKeys("server", Node), sshkeyKeys("client", Client), accessKeys())
}

// inSSLDir derives a default from Puppet's layout, in which NAME is the certname.
func inSSLDir(file string) func(*Config) string {
	return func(c *Config) string {
		if !c.IsSet("plugin.x509.ssldir") {
			return ""
		}
		return filepath.Join(c.Path("plugin.x509.ssldir"), strings.Replace(file, "NAME", c.String("plugin.x509.certname"), 1))
	}
}

func x509Keys() []Key {
	const both, puppet = Node | Client, "from `plugin.x509.ssldir`"
	return []Key{
		{Name: "plugin.x509.cert", Kind: Path, Roles: both, Default: puppet, Derive: inSSLDir("certs/NAME.pem"),
			Doc: "This end's certificate, then any intermediate CAs. Under `x509` it is also presented to the broker."},
		{Name: "plugin.x509.key", Kind: Path, Roles: both, Default: puppet, Derive: inSSLDir("private_keys/NAME.pem"),
			Doc: "Its private key: Ed25519, ECDSA or RSA, with no passphrase."},
		{Name: "plugin.x509.caller_ca", Kind: Path, Default: puppet, Derive: inSSLDir("certs/ca.pem"),
			Doc: "The CAs of callers."},
		{Name: "plugin.x509.node_ca", Kind: Path, Default: puppet, Derive: inSSLDir("certs/ca.pem"),
			Doc: "The CAs of nodes. Under `x509` brokers are checked against them too."},
		{Name: "plugin.x509.callers", Kind: List, Check: checkNamePattern,
			Doc: "The certificate names that are callers, with `*` and `?` as wildcards. Required when one CA issues to callers and nodes."},
		{Name: "plugin.x509.crl", Kind: Path, Default: puppet + ", if it is there",
			Derive: func(c *Config) string {
				if crl := inSSLDir("crl.pem")(c); crl != "" && exists(crl) {
					return crl
				}
				return ""
			},
			Doc: "The revocation lists of a site's own CAs. Those of `mco cert revoke` need no setting."},
		{Name: "plugin.x509.ssldir", Kind: Path,
			Doc: "Puppet's ssldir, which gives the defaults of the certificate, key, CAs and revocation list."},
		{Name: "plugin.x509.certname", Default: "`identity`, in lower case", Check: checkName,
			Derive: func(c *Config) string { return strings.ToLower(c.String("identity")) },
			Doc:    "The name of the certificate and key in the ssldir."},
		{Name: "plugin.x509.renew", Kind: Bool, Roles: Node, Default: "false",
			Doc: "Have the broker renew the certificate halfway through its life. `mcod join` turns this on."},
		{Name: "plugin.x509.cache", Kind: Path, Roles: Client,
			Doc: "Where `mco` remembers the nodes' certificates that it has verified, or `none`. Without it, a file in the user's cache directory."},
		{Name: "plugin.x509.caller_ca_key", Kind: Path, Roles: Client,
			Doc: "The caller CA's key, with which an administrator adds and revokes operators."},
	}
}

func sslKeys() []Key {
	return []Key{
		{Name: "plugin.ssl_server_private", Kind: Path, Roles: Node, Doc: "Under `ssl`, the private key that all nodes share."},
		{Name: "plugin.ssl_server_public", Kind: Path, Roles: Node | Client, Doc: "Its public key or certificate."},
		{Name: "plugin.ssl_client_cert_dir", Kind: Path, Roles: Node, Doc: "The permitted callers' public keys or certificates, as `NAME.pem`."},
		{Name: "plugin.ssl_client_private", Kind: Path, Roles: Client, Env: "MCOLLECTIVE_SSL_PRIVATE", Doc: "The caller's private key."},
		{Name: "plugin.ssl_client_public", Kind: Path, Roles: Client, Env: "MCOLLECTIVE_SSL_PUBLIC",
			Doc: "Its public key or certificate. The file `NAME.pem` makes the caller `cert=NAME`."},
	}
}

func pskKeys() []Key {
	return []Key{
		{Name: "plugin.psk", Roles: Node | Client, Secret: true, Env: "MCOLLECTIVE_PSK",
			Doc: "Under `psk`, the key that all nodes and callers share. Well-known ones are refused."},
		{Name: "plugin.psk.callertype", Kind: Choice, Roles: Client, Choices: []string{"uid", "gid", "user", "group", "identity"}, Default: "uid",
			Doc: "What the caller id is made from."},
	}
}

func sshkeyKeys(side string, role Role) []Key {
	prefix := "plugin.sshkey." + side + "."
	keys := []Key{
		{Name: prefix + "private_key", Kind: Path, Roles: Node,
			Doc: "Under `sshkey`, the node's host key. Without it, the host's Ed25519, ECDSA or RSA key, in that order."},
		{Name: prefix + "authorized_keys", Kind: Path, Roles: Node,
			Doc: "Callers' keys, with `%u` for the user. Without it, the user's `~/.ssh/authorized_keys`."},
	}
	if role == Client {
		keys = []Key{
			{Name: prefix + "private_key", Kind: Path, Roles: Client, Env: "MCOLLECTIVE_SSH_KEY",
				Doc: "Under `sshkey`, the caller's key. Without it, the keys in ssh-agent."},
			{Name: prefix + "private_key_passphrase", Roles: Client, Secret: true, Env: "MCOLLECTIVE_SSH_KEY_PASSPHRASE",
				Doc: "Its passphrase. Without it, ssh-agent signs if it holds the key, or else `mco` asks."},
			{Name: prefix + "user", Roles: Client, Env: "MCOLLECTIVE_SSH_CALLERID", Check: checkName,
				Doc: "The USER in `sshkey=USER`. Without it, the local user."},
			{Name: prefix + "known_hosts", Kind: Path, Roles: Client, Doc: "Nodes' host keys. Without it, `~/.ssh/known_hosts`."},
			{Name: prefix + "authorized_keys", Kind: Path, Roles: Client, Doc: "Nodes' host keys in that format instead, with `%u` for the identity."},
		}
	}
	return append(keys,
		Key{Name: prefix + "publickey_dir", Kind: Path, Roles: role, Doc: "Instead, a folder with the other side's keys as `NAME_pub.pem`."},
		Key{Name: prefix + "send_key", Kind: Bool, Roles: role, Default: "false", Doc: "Send the public key with each signature, for the other side to learn."},
		Key{Name: prefix + "learn_public_keys", Kind: Bool, Roles: role, Default: "false", Doc: "Store in `publickey_dir` the first key that signs as each name."},
		Key{Name: prefix + "overwrite_stored_keys", Kind: Bool, Roles: role, Default: "false", Doc: "Let a learned key replace a stored one, so that anyone can take any name."},
		Key{Name: prefix + "overwrite_stored_key", Retired: "MCollective ignored this spelling too; the key is " + prefix + "overwrite_stored_keys"},
	)
}

func accessKeys() []Key {
	withTLS := func(key string) func(*Config) string {
		return func(c *Config) string {
			if c.Path("broker.tls.cert") == "" {
				return ""
			}
			return c.String(key)
		}
	}
	const puppet = "from `plugin.x509.ssldir`"
	return []Key{
		{Name: "broker.tls.cert", Kind: Path, Roles: Broker, Default: puppet, Derive: inSSLDir("certs/NAME.pem"),
			Doc: "The broker's certificate, which turns TLS on."},
		{Name: "broker.tls.key", Kind: Path, Roles: Broker, Default: puppet, Derive: inSSLDir("private_keys/NAME.pem"), Doc: "Its private key."},
		{Name: "broker.node_ca", Kind: Path, Roles: Broker, Default: "`plugin.x509.node_ca`", Derive: withTLS("plugin.x509.node_ca"),
			Doc: "The CAs whose certificates log in as nodes."},
		{Name: "broker.caller_ca", Kind: Path, Roles: Broker, Default: "`plugin.x509.caller_ca`", Derive: withTLS("plugin.x509.caller_ca"),
			Doc: "The CAs whose certificates log in as callers."},
		{Name: "broker.node_ca_key", Kind: Path, Roles: Broker,
			Doc: "The node CA's key, with which the broker enrols, renews and revokes nodes."},
		{Name: "broker.node_cert_lifetime", Kind: Duration, Roles: Broker, Default: "180d", Check: checkPositiveTime,
			Doc: "The life of a node's certificate."},
		{Name: "broker.admins", Kind: List, Roles: Broker,
			Check: func(s string) error { return checkName(strings.TrimPrefix(s, "cert=")) },
			Doc:   "The callers, by certificate name or login, who may issue tokens, revoke, and forget nodes."},
		{Name: "broker.logins", Kind: Path, Roles: Broker,
			Doc: "A file of logins, one a line: `node`, `caller` or `shared`, then the name, then the password or its bcrypt hash."},
		{Name: "broker.user", Roles: Broker, Check: checkName, Doc: "One login for all nodes and callers to share. It is neither confined nor an administrator."},
		{Name: "broker.password", Roles: Broker, Secret: true, Doc: "Its password."},
		{Name: "broker.shared_certs", Kind: List, Roles: Broker, Check: checkName,
			Doc: "The names of certificates that several hosts share, which count as shared logins."},
	}
}

func checkNamePattern(s string) error {
	if _, err := path.Match(s, ""); err != nil || strings.ContainsAny(s, "=/ \t") {
		return errors.New("must be a certificate's name, without cert=, or a pattern such as *.ops.example.com")
	}
	return nil
}

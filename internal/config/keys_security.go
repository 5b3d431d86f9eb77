package config

import (
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// The keys that programs read. Their declarations below describe them.
const (
	X509Cert               Path     = "plugin.x509.cert"
	X509Key                Path     = "plugin.x509.key"
	X509CallerCA           Path     = "plugin.x509.caller_ca"
	X509NodeCA             Path     = "plugin.x509.node_ca"
	X509Callers            List     = "plugin.x509.callers"
	X509CRL                Path     = "plugin.x509.crl"
	X509SSLDir             Path     = "plugin.x509.ssldir"
	X509CertName           Text     = "plugin.x509.certname"
	X509Renew              Bool     = "plugin.x509.renew"
	X509Cache              Path     = "plugin.x509.cache"
	X509CallerCAKey        Path     = "plugin.x509.caller_ca_key"
	SSLServerPrivate       Path     = "plugin.ssl_server_private"
	SSLServerPublic        Path     = "plugin.ssl_server_public"
	SSLClientCertDir       Path     = "plugin.ssl_client_cert_dir"
	SSLClientPrivate       Path     = "plugin.ssl_client_private"
	SSLClientPublic        Path     = "plugin.ssl_client_public"
	SSHDConfig             Path     = "plugin.sshkey.server.sshd_config"
	PSK                    Text     = "plugin.psk"
	PSKCallerType          Choice   = "plugin.psk.callertype"
	BrokerTLSCert          Path     = "broker.tls.cert"
	BrokerTLSKey           Path     = "broker.tls.key"
	BrokerNodeCA           Path     = "broker.node_ca"
	BrokerCallerCA         Path     = "broker.caller_ca"
	BrokerNodeCAKey        Path     = "broker.node_ca_key"
	BrokerNodeCertLifetime Duration = "broker.node_cert_lifetime"
	BrokerAdmins           List     = "broker.admins"
	BrokerAuditors         List     = "broker.auditors"
	BrokerLogins           Path     = "broker.logins"
	BrokerUser             Text     = "broker.user"
	BrokerPassword         Text     = "broker.password"
	BrokerSharedCerts      List     = "broker.shared_certs"
)

func securityKeys() []declaration {
	return slices.Concat(
		usedWhen(usesX509, x509Keys()),
		usedWhen(signsWith("ssl"), sslKeys()),
		pskKeys(),
		usedWhen(signsWith("sshkey"), sshkeyKeys(SSHKeyServer, Node)),
		usedWhen(signsWith("sshkey"), sshkeyKeys(SSHKeyClient, Client)),
		accessKeys(),
	)
}

// inSSLDir derives a default from Puppet's layout, in which NAME is the certname.
func inSSLDir(file string) func(*Config) string {
	return func(c *Config) string {
		if !c.IsSet(X509SSLDir) {
			return ""
		}
		return filepath.Join(X509SSLDir.Get(c), strings.Replace(file, "NAME", X509CertName.Get(c), 1))
	}
}

func x509Keys() []declaration {
	const both, puppet = Node | Client, "from `plugin.x509.ssldir`"
	return []declaration{
		{Key: X509Cert, When: usesOwnCertificate, Restart: always, Roles: both,
			Default: puppet, Derive: inSSLDir("certs/NAME.pem"),
			Doc: "This end's certificate, then any intermediate CAs. Under `x509` it is also presented to the broker."},
		{Key: X509Key, When: usesOwnCertificate, Restart: always, Roles: both,
			Default: puppet, Derive: inSSLDir("private_keys/NAME.pem"),
			Doc: "Its private key: Ed25519, ECDSA or RSA, with no passphrase."},
		{Key: X509CallerCA, Restart: withBroker, Default: puppet, Derive: inSSLDir("certs/ca.pem"),
			Doc: "The CAs of callers."},
		{Key: X509NodeCA, Restart: always, Default: puppet, Derive: inSSLDir("certs/ca.pem"),
			Doc: "The CAs of nodes. Under `x509` brokers are checked against them too."},
		{
			Key: X509Callers, Restart: withBroker, Check: checkNamePattern,
			Doc: "The certificate names that are callers, with `*` and `?` as wildcards. " +
				"Required when one CA issues to callers and nodes.",
		},
		{Key: X509CRL, When: usesCRL, Restart: withBroker, Default: puppet + ", if it is there",
			Derive: func(c *Config) string {
				if crl := inSSLDir("crl.pem")(c); crl != "" && exists(crl) {
					return crl
				}
				return ""
			},
			Doc: "The revocation lists of a site's own CAs. Those of `mco cert revoke` need no setting."},
		{Key: X509SSLDir, Restart: always,
			Doc: "Puppet's ssldir, which gives the defaults of the certificate, key, CAs and revocation list."},
		{Key: X509CertName, When: usesOwnCertificate, Restart: always, Default: "`identity`, in lower case", Check: checkName,
			Derive: func(c *Config) string { return strings.ToLower(Identity.Get(c)) },
			Doc:    "The name of the certificate and key in the ssldir."},
		{Key: X509Renew, Restart: always, Roles: Node, Default: "false",
			Doc: "Have the broker renew the certificate halfway through its life. `mcod join` turns this on."},
		{
			Key: X509Cache, Roles: Client,
			Doc: "Where `mco` remembers the nodes' certificates that it has verified, or `none`. " +
				"Without it, a file in the user's cache directory.",
		},
		{Key: X509CallerCAKey, Roles: Client,
			Doc: "The caller CA's key, with which an administrator adds and revokes operators."},
	}
}

func sslKeys() []declaration {
	return []declaration{
		{
			Key:     SSLServerPrivate,
			Restart: withLegacy,
			Roles:   Node,
			Doc:     "Under `ssl`, the private key that all nodes share.",
		},
		{Key: SSLServerPublic, Restart: withLegacy, Roles: Node | Client, Doc: "Its public key or certificate."},
		{
			Key:     SSLClientCertDir,
			Restart: withLegacy,
			Roles:   Node,
			Doc:     "The permitted callers' public keys or certificates, as `NAME.pem`.",
		},
		{Key: SSLClientPrivate, Roles: Client, Env: "MCOLLECTIVE_SSL_PRIVATE", Doc: "The caller's private key."},
		{Key: SSLClientPublic, Roles: Client, Env: "MCOLLECTIVE_SSL_PUBLIC",
			Doc: "Its public key or certificate. The file `NAME.pem` makes the caller `cert=NAME`."},
	}
}

func pskKeys() []declaration {
	return []declaration{
		{Key: PSK, When: usesPSK, Restart: withLegacy, Roles: Node | Client, Secret: true, Env: "MCOLLECTIVE_PSK",
			Doc: "Under `psk`, the key that all nodes and callers share. Well-known ones are refused."},
		{
			Key:     PSKCallerType,
			When:    signsWith("psk"),
			Roles:   Client,
			Choices: []string{"uid", "gid", "user", "group", "identity"},
			Default: "uid",
			Doc:     "What the caller id is made from.",
		},
	}
}

// SSHKey is the family of keys of one side of the sshkey provider. Its value is
// their prefix. Only the client has a user, a passphrase and known hosts.
type SSHKey string

// The two sides.
const (
	SSHKeyServer SSHKey = "plugin.sshkey.server"
	SSHKeyClient SSHKey = "plugin.sshkey.client"
)

func (s SSHKey) PrivateKey() Path           { return Path(s + ".private_key") }
func (s SSHKey) AuthorizedKeys() Path       { return Path(s + ".authorized_keys") }
func (s SSHKey) PrivateKeyPassphrase() Text { return Text(s + ".private_key_passphrase") }
func (s SSHKey) User() Text                 { return Text(s + ".user") }
func (s SSHKey) KnownHosts() Path           { return Path(s + ".known_hosts") }
func (s SSHKey) PublicKeyDir() Path         { return Path(s + ".publickey_dir") }
func (s SSHKey) RevokedKeys() Path          { return Path(s + ".revoked_keys") }
func (s SSHKey) SendKey() BoolOrPath        { return BoolOrPath(s + ".send_key") }
func (s SSHKey) LearnPublicKeys() Bool      { return Bool(s + ".learn_public_keys") }
func (s SSHKey) OverwriteStoredKeys() Bool  { return Bool(s + ".overwrite_stored_keys") }

func sshkeyKeys(side SSHKey, role Role) []declaration {
	keys := []declaration{
		{
			Key: side.PrivateKey(), Roles: Node,
			Doc: "Under `sshkey`, the node's host key. " +
				"Without it, the host's Ed25519, ECDSA or RSA key, in that order.",
		},
		{Key: side.AuthorizedKeys(), Roles: Node,
			Doc: "Callers' keys, with `%u` for the user. Without it, the user's `~/.ssh/authorized_keys`."},
		{Key: SSHDConfig, Roles: Node, Default: "`/etc/ssh/sshd_config`",
			Derive: func(*Config) string { return filepath.Join(SSHDir(), "sshd_config") },
			Doc:    "The settings of the host's sshd, whose `RevokedKeys` apply to callers, or `none`."},
	}
	if role == Client {
		keys = []declaration{
			{Key: side.PrivateKey(), Roles: Client, Env: "MCOLLECTIVE_SSH_KEY",
				Doc: "Under `sshkey`, the caller's key. Without it, the keys in ssh-agent."},
			{Key: side.PrivateKeyPassphrase(), Roles: Client, Secret: true, Env: "MCOLLECTIVE_SSH_KEY_PASSPHRASE",
				Doc: "Its passphrase. Without it, ssh-agent signs if it holds the key, or else `mco` asks."},
			{Key: side.User(), Roles: Client, Env: "MCOLLECTIVE_SSH_CALLERID", Check: checkName,
				Doc: "The USER in `sshkey=USER`. Without it, the local user."},
			{Key: side.KnownHosts(), Roles: Client, Doc: "Nodes' host keys. Without it, `~/.ssh/known_hosts`."},
			{
				Key:   side.AuthorizedKeys(),
				Roles: Client,
				Doc:   "Nodes' host keys in that format instead, with `%u` for the identity.",
			},
		}
	}
	return append(keys,
		declaration{
			Key:   side.PublicKeyDir(),
			Roles: role,
			Doc:   "Instead, a folder with the other side's keys as `NAME_pub.pem`.",
		},
		declaration{
			Key:   side.RevokedKeys(),
			Roles: role,
			Doc:   "A KRL or a list of public keys that the other side may not use. If it is unreadable, none may be.",
		},
		declaration{
			Key:     side.SendKey(),
			Roles:   role,
			Default: "false",
			Doc: "Send the public key with each signature, for the other side to learn. " +
				"A path turns this on, and names that key's `.pub` file.",
		},
		declaration{
			Key:     side.LearnPublicKeys(),
			Roles:   role,
			Default: "false",
			Doc:     "Store in `publickey_dir` the first key that signs as each name.",
		},
		declaration{
			Key:     side.OverwriteStoredKeys(),
			Roles:   role,
			Default: "false",
			Doc:     "Let a learned key replace a stored one, so that anyone can take any name.",
		},
		declaration{
			Key:     Text(side + ".overwrite_stored_key"),
			Retired: "MCollective ignored this spelling too; the key is " + side.OverwriteStoredKeys().Name(),
		},
	)
}

func accessKeys() []declaration {
	withTLS := func(key Path) func(*Config) string {
		return func(c *Config) string {
			if BrokerTLSCert.Get(c) == "" {
				return ""
			}
			return key.Get(c)
		}
	}
	const puppet = "from `plugin.x509.ssldir`"
	return []declaration{
		{Key: BrokerTLSCert, Restart: always, Roles: Broker, Default: puppet, Derive: inSSLDir("certs/NAME.pem"),
			Doc: "The broker's certificate, which turns TLS on."},
		{
			Key:     BrokerTLSKey,
			Restart: always,
			Roles:   Broker,
			Default: puppet,
			Derive:  inSSLDir("private_keys/NAME.pem"),
			Doc:     "Its private key.",
		},
		{
			Key:     BrokerNodeCA,
			Restart: always,
			Roles:   Broker,
			Default: "`plugin.x509.node_ca`",
			Derive:  withTLS(X509NodeCA),
			Doc:     "The CAs whose certificates log in as nodes.",
		},
		{
			Key:     BrokerCallerCA,
			Restart: always,
			Roles:   Broker,
			Default: "`plugin.x509.caller_ca`",
			Derive:  withTLS(X509CallerCA),
			Doc:     "The CAs whose certificates log in as callers.",
		},
		{Key: BrokerNodeCAKey, Restart: always, Roles: Broker,
			Doc: "The node CA's key, with which the broker enrols, renews and revokes nodes."},
		{Key: BrokerNodeCertLifetime, Restart: always, Roles: Broker, Default: "180d", Check: checkPositiveTime,
			Doc: "The life of a node's certificate."},
		{Key: BrokerAdmins, Restart: always, Roles: Broker,
			Check: func(s string) error { return checkName(strings.TrimPrefix(s, "cert=")) },
			Doc:   "The callers, by certificate name or login, who may issue tokens, revoke, forget nodes, and free locks."},
		{Key: BrokerAuditors, Restart: always, Roles: Broker,
			Check: func(s string) error { return checkName(strings.TrimPrefix(s, "cert=")) },
			Doc:   "The callers, by certificate name or login, who may read every job, proposal and node's facts."},
		{
			Key: BrokerLogins, Restart: always, Roles: Broker,
			Doc: "A file of logins, one a line: `node`, `caller` or `shared`, then the name, " +
				"then the password or its bcrypt hash.",
		},
		{
			Key:     BrokerUser,
			Restart: always,
			Roles:   Broker,
			Check:   checkName,
			Doc:     "One login for all nodes and callers to share. It is neither confined nor an administrator.",
		},
		{Key: BrokerPassword, Restart: always, Roles: Broker, Secret: true, Doc: "Its password."},
		{Key: BrokerSharedCerts, Restart: always, Roles: Broker, Check: checkName,
			Doc: "The names of certificates that several hosts share, which count as shared logins."},
	}
}

func checkNamePattern(s string) error {
	if _, err := path.Match(s, ""); err != nil || strings.ContainsAny(s, "=/ \t") {
		return errors.New("must be a certificate's name, without cert=, or a pattern such as *.ops.example.com")
	}
	return nil
}

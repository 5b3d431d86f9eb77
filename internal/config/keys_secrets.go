package config

const (
	// DataPrefix begins the keys that are a node's data, not its settings.
	DataPrefix = "data.value."
	// ProfilePrefix begins the keys of secret stores.
	ProfilePrefix = "plugin.sdb."
)

// DataValue returns the key that sets a value of the node's data.
func DataValue(dotted string) Text { return Text(DataPrefix + dotted) }

// The keys that programs read. Their declarations below describe them.
const (
	DataDir Path = "data.dir"
)

// A Profile is the family of keys of one secret store. Its value is their prefix.
type Profile string

// ProfileNamed returns the keys of a profile, whose name has no dot.
func ProfileNamed(name string) Profile { return Profile(ProfilePrefix + name) }

// Profiles returns the sorted names of the profiles that have any key set.
func (c *Config) Profiles() []string { return c.namesBelow(ProfilePrefix) }

func (p Profile) Driver() Choice             { return Choice(p + ".driver") }
func (p Profile) URL() Text                  { return Text(p + ".url") }
func (p Profile) CAFile() Path               { return Path(p + ".ca_file") }
func (p Profile) Timeout() Duration          { return Duration(p + ".timeout") }
func (p Profile) Account() Text              { return Text(p + ".account") }
func (p Profile) Login() Text                { return Text(p + ".login") }
func (p Profile) APIKey() Text               { return Text(p + ".api_key") }
func (p Profile) APIKeyFile() Path           { return Path(p + ".api_key_file") }
func (p Profile) ConfFile() Path             { return Path(p + ".conf_file") }
func (p Profile) IdentityFile() Path         { return Path(p + ".identity_file") }
func (p Profile) HostFactoryToken() Text     { return Text(p + ".host_factory_token") }
func (p Profile) HostFactoryTokenFile() Path { return Path(p + ".host_factory_token_file") }
func (p Profile) Auth() Choice               { return Choice(p + ".auth") }
func (p Profile) AuthMount() Text            { return Text(p + ".auth_mount") }
func (p Profile) Token() Text                { return Text(p + ".token") }
func (p Profile) TokenFile() Path            { return Path(p + ".token_file") }
func (p Profile) RoleID() Text               { return Text(p + ".role_id") }
func (p Profile) SecretID() Text             { return Text(p + ".secret_id") }
func (p Profile) SecretIDFile() Path         { return Path(p + ".secret_id_file") }
func (p Profile) CertFile() Path             { return Path(p + ".cert_file") }
func (p Profile) KeyFile() Path              { return Path(p + ".key_file") }
func (p Profile) Role() Text                 { return Text(p + ".role") }
func (p Profile) ServerName() Text           { return Text(p + ".server_name") }
func (p Profile) Namespace() Text            { return Text(p + ".namespace") }
func (p Profile) Mount() Text                { return Text(p + ".mount") }
func (p Profile) KVVersion() Choice          { return Choice(p + ".kv_version") }
func (p Profile) Dir() Path                  { return Path(p + ".dir") }
func (p Profile) Exact() Bool                { return Bool(p + ".exact") }
func (p Profile) Allow() List                { return List(p + ".allow") }
func (p Profile) Files() CommaPaths          { return CommaPaths(p + ".files") }

func secretsKeys() []declaration {
	p := ProfileNamed("PROFILE")
	return []declaration{
		{Key: p.Driver(), Choices: []string{"conjur", "vault", "file", "env", "yaml"},
			Doc: "The kind of store that `sdb://PROFILE/KEY` reads. See [Secrets](secrets.md)."},

		{Key: p.URL(), Doc: "conjur, vault: the server. `http://` is accepted only for a loopback address."},
		{Key: p.CAFile(), Doc: "conjur, vault: the PEM certificates to trust in place of the system's."},
		{Key: p.Timeout(), Default: "5", Doc: "conjur, vault: the wait for each of a call's three attempts."},

		{Key: p.Account(), Doc: "conjur: the organization's account."},
		{Key: p.Login(), Doc: "conjur: who logs in, as `host/ID`. A node that enrols is `host/IDENTITY` by default."},
		{Key: p.APIKey(), Secret: true, Doc: "conjur: the login's API key."},
		{Key: p.APIKeyFile(), Doc: "conjur: a file that holds it."},
		{Key: p.ConfFile(), Doc: "conjur: read this in place of `/etc/conjur.conf` or the Windows registry."},
		{
			Key: p.IdentityFile(),
			Doc: "conjur: read this netrc file in place of `/etc/conjur.identity` or Credential Manager.",
		},
		{
			Key:    p.HostFactoryToken(),
			Secret: true,
			Doc:    "conjur: the token with which a node that has no API key enrols, once.",
		},
		{Key: p.HostFactoryTokenFile(), Doc: "conjur: a file that holds it."},

		{Key: p.Auth(), Choices: []string{"token", "approle", "cert"},
			Doc: "vault: how to log in. Unset, it is `approle` if there is a `role_id`, else `token`."},
		{Key: p.AuthMount(), Doc: "vault: where that method is mounted below `auth/`, if not at its own name."},
		{Key: p.Token(), Secret: true, Doc: "vault: the token."},
		{Key: p.TokenFile(), Doc: "vault: a file that holds it, read at each look-up."},
		{Key: p.RoleID(), Secret: true, Doc: "vault: the AppRole's role ID."},
		{Key: p.SecretID(), Secret: true, Doc: "vault: its secret ID, unless the role waives that."},
		{Key: p.SecretIDFile(), Doc: "vault: a file that holds it."},
		{Key: p.CertFile(), Doc: "vault: the client certificate. With `auth = cert` the default is the node's own."},
		{Key: p.KeyFile(), Doc: "vault: that certificate's key."},
		{Key: p.Role(), Doc: "vault: the certificate role to log in as. Unset, Vault tries each."},
		{Key: p.ServerName(), Doc: "vault: the name to expect in the server's certificate, if not the URL's."},
		{Key: p.Namespace(), Doc: "vault: the namespace, for logins too."},
		{Key: p.Mount(), Doc: "vault: a key-value mount. Keys then start below it."},
		{
			Key:     p.KVVersion(),
			Choices: []string{"1", "2"},
			Doc:     "vault: the version of `mount`. Unset, the server is asked.",
		},

		{Key: p.Dir(), Doc: "file: the directory that holds one file for each secret."},
		{Key: p.Exact(), Default: "false", Doc: "file: keep the line end and byte order mark of a one-line file."},
		{Key: p.Allow(), Doc: "env: the names of the variables that may be read."},
		{Key: p.Files(), Doc: "yaml: the files to merge; later ones win."},

		{Key: DataDir, Roles: Node, Default: "{dir}/data",
			Doc: "The directory of the node's layers and their `stack.cfg`. See [Layered data](data.md)."},
		{
			Key: DataValue("*"), InBundle: true, Roles: Node,
			Doc: "A value of the node's data, as text, which hides a fact or layer with that key: " +
				"`data.value.role = db`.",
		},
	}
}

package config

// DataPrefix begins the keys that are a node's data, not its settings.
const DataPrefix = "data.value."

func secretsKeys() []Key {
	const p = "plugin.sdb.PROFILE."
	return []Key{
		{Name: p + "driver", Kind: Choice, Choices: []string{"conjur", "vault", "file", "env", "yaml"},
			Doc: "The kind of store that `sdb://PROFILE/KEY` reads. See [Secrets](secrets.md)."},

		{Name: p + "url", Doc: "conjur, vault: the server. `http://` is accepted only for a loopback address."},
		{Name: p + "ca_file", Kind: Path, Doc: "conjur, vault: the PEM certificates to trust in place of the system's."},
		{Name: p + "timeout", Kind: Duration, Default: "5", Doc: "conjur, vault: the wait for each of a call's three attempts."},

		{Name: p + "account", Doc: "conjur: the organization's account."},
		{Name: p + "login", Doc: "conjur: who logs in, as `host/ID`. A node that enrols is `host/IDENTITY` by default."},
		{Name: p + "api_key", Secret: true, Doc: "conjur: the login's API key."},
		{Name: p + "api_key_file", Kind: Path, Doc: "conjur: a file that holds it."},
		{Name: p + "conf_file", Kind: Path, Doc: "conjur: read this in place of `/etc/conjur.conf` or the Windows registry."},
		{Name: p + "identity_file", Kind: Path, Doc: "conjur: read this netrc file in place of `/etc/conjur.identity` or Credential Manager."},
		{Name: p + "host_factory_token", Secret: true, Doc: "conjur: the token with which a node that has no API key enrols, once."},
		{Name: p + "host_factory_token_file", Kind: Path, Doc: "conjur: a file that holds it."},

		{Name: p + "auth", Kind: Choice, Choices: []string{"token", "approle", "cert"},
			Doc: "vault: how to log in. Unset, it is `approle` if there is a `role_id`, else `token`."},
		{Name: p + "auth_mount", Doc: "vault: where that method is mounted below `auth/`, if not at its own name."},
		{Name: p + "token", Secret: true, Doc: "vault: the token."},
		{Name: p + "token_file", Kind: Path, Doc: "vault: a file that holds it, read at each look-up."},
		{Name: p + "role_id", Secret: true, Doc: "vault: the AppRole's role ID."},
		{Name: p + "secret_id", Secret: true, Doc: "vault: its secret ID, unless the role waives that."},
		{Name: p + "secret_id_file", Kind: Path, Doc: "vault: a file that holds it."},
		{Name: p + "cert_file", Kind: Path, Doc: "vault: the client certificate. With `auth = cert` the default is the node's own."},
		{Name: p + "key_file", Kind: Path, Doc: "vault: that certificate's key."},
		{Name: p + "role", Doc: "vault: the certificate role to log in as. Unset, Vault tries each."},
		{Name: p + "server_name", Doc: "vault: the name to expect in the server's certificate, if not the URL's."},
		{Name: p + "namespace", Doc: "vault: the namespace, for logins too."},
		{Name: p + "mount", Doc: "vault: a key-value mount. Keys then start below it."},
		{Name: p + "kv_version", Kind: Choice, Choices: []string{"1", "2"}, Doc: "vault: the version of `mount`. Unset, the server is asked."},

		{Name: p + "dir", Kind: Path, Doc: "file: the directory that holds one file for each secret."},
		{Name: p + "exact", Kind: Bool, Default: "false", Doc: "file: keep the line end and byte order mark of a one-line file."},
		{Name: p + "allow", Kind: List, Doc: "env: the names of the variables that may be read."},
		{Name: p + "files", Kind: CommaPaths, Doc: "yaml: the files to merge; later ones win."},

		{Name: "data.dir", Kind: Path, Roles: Node, Default: "{dir}/data",
			Doc: "The directory of the node's layers and their `stack.cfg`. See [Layered data](data.md)."},
		{Name: DataPrefix + "*", Roles: Node,
			Doc: "A value of the node's data, as text, which hides a fact or layer with that key: `data.value.role = db`."},
	}
}

package secrets

import (
	"cmp"
	"crypto/tls"
	"strings"

	"example.org/muster/internal/config"
)

func openVault(p *profile) *vault {
	address := p.require("URL", p.setting(p.keys.URL()), p.variable("VAULT_ADDR"))
	v := &vault{
		server:    newServer(p, address, p.content(first(p.setting(p.keys.CAFile()), p.variable("VAULT_CACERT")))),
		session:   p.session,
		namespace: first(p.setting(p.keys.Namespace()), p.variable("VAULT_NAMESPACE")).value,
		mount:     strings.Trim(p.setting(p.keys.Mount()).value, "/"),
		version:   p.setting(p.keys.KVVersion()).value,
	}
	v.explain, v.client.CheckRedirect = explainVault, followToActive
	v.tls.ServerName = first(p.setting(p.keys.ServerName()), p.variable("VAULT_TLS_SERVER_NAME")).value
	if v.version != "" && v.mount == "" {
		p.problem("%s needs %s", p.keys.KVVersion().Name(), p.keys.Mount().Name())
	}

	method := p.setting(p.keys.Auth()).value
	if method == "" && p.cfg.IsSet(p.keys.RoleID()) {
		method = "approle"
	}
	v.authMount = cmp.Or(strings.Trim(p.setting(p.keys.AuthMount()).value, "/"), method)
	subject := v.presentCertificate(p, method == "cert")
	switch method {
	case "approle":
		v.loginBody = vaultLoginBody{RoleID: p.require("role ID", p.setting(p.keys.RoleID())).
			value, SecretID: p.credential(p.keys.SecretID(), p.keys.SecretIDFile()).value}
		v.login = "the AppRole in " + p.keys.RoleID().Name()
	case "cert":
		v.loginBody = vaultLoginBody{Name: p.setting(p.keys.Role()).value}
		v.login = "the certificate of " + subject
	default:
		var fromEnvironment setting
		if v.isFor(p.variable("VAULT_ADDR")) {
			fromEnvironment = p.variable("VAULT_TOKEN")
		}
		given := p.require("token", p.credential(p.keys.Token(), p.keys.TokenFile()), fromEnvironment)
		v.token, v.login = given.value, "the token from "+given.place
	}
	return v
}

// presentCertificate loads the client certificate, if there is one, and returns
// its common name. For a login by certificate the default is the node's own.
func (v *vault) presentCertificate(p *profile, forLogin bool) string {
	cert := first(p.setting(p.keys.CertFile()), p.variable("VAULT_CLIENT_CERT"))
	key := first(p.setting(p.keys.KeyFile()), p.variable("VAULT_CLIENT_KEY"))
	if !cert.given() && !key.given() {
		if !forLogin {
			return ""
		}
		own := func(key config.Path) setting { return setting{value: key.Get(p.cfg), place: key.Name()} }
		cert, key = first(cert, own(config.X509Cert)), first(key, own(config.X509Key))
	}
	certPEM, keyPEM := p.content(p.require("client certificate", cert)), p.content(p.require("client key", key))
	if certPEM.value == "" || keyPEM.value == "" {
		return ""
	}
	pair, err := tls.X509KeyPair([]byte(certPEM.value), []byte(keyPEM.value))
	if err != nil {
		p.problem("%s and %s: %v", cert.value, key.value, err)
		return ""
	}
	// Vault's listener may name other CAs than the one that its login trusts.
	v.tls.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	return pair.Leaf.Subject.CommonName
}

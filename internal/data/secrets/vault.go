package secrets

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.org/muster/internal/config"
)

// A vault reads fields from HashiCorp Vault's key-value engine.
type vault struct {
	*server
	session   *session
	namespace string
	mount     string // If set, keys are below it.
	version   string // The KV version; "" means ask.

	// Either a token is given, or posting proof to authMount gets one.
	token     string
	authMount string
	proof     vaultProof
}

type vaultProof struct {
	RoleID   string `json:"role_id,omitempty"`
	SecretID string `json:"secret_id,omitempty"`
	Name     string `json:"name,omitempty"`
}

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
		v.proof = vaultProof{RoleID: p.require("role ID", p.setting(p.keys.RoleID())).value, SecretID: p.credential(p.keys.SecretID(), p.keys.SecretIDFile()).value}
		v.login = "the AppRole in " + p.keys.RoleID().Name()
	case "cert":
		v.proof = vaultProof{Name: p.setting(p.keys.Role()).value}
		v.login = "the certificate of " + subject
	default:
		var ambient setting
		if v.isFor(p.variable("VAULT_ADDR")) {
			ambient = p.variable("VAULT_TOKEN")
		}
		given := p.require("token", p.credential(p.keys.Token(), p.keys.TokenFile()), ambient)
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

// followToActive allows the one redirect with which a standby names the active
// server. The token goes along, so that too must be reached by verified TLS.
func followToActive(req *http.Request, via []*http.Request) error {
	if len(via) > 1 || req.Response.StatusCode != http.StatusTemporaryRedirect {
		return http.ErrUseLastResponse
	}
	if req.URL.Scheme != "https" && (via[0].URL.Scheme == "https" || !isLoopback(req.URL)) {
		return fmt.Errorf("refused a redirect to %s, which is not https", req.URL.Host)
	}
	return nil
}

func explainVault(body []byte) string {
	var reply struct {
		Errors, Warnings []string
		Data             struct{ Metadata *struct{} }
	}
	if json.Unmarshal(body, &reply) == nil && reply.Data.Metadata != nil {
		return "the latest version is deleted"
	}
	return strings.Join(append(reply.Errors, reply.Warnings...), "; ")
}

func (v *vault) call(name, path, token string) call {
	c := call{name: name, method: http.MethodGet, path: "/v1", header: http.Header{"X-Vault-Request": {"true"}},
		credentials: []string{token, v.proof.RoleID, v.proof.SecretID}}
	for part := range strings.SplitSeq(path, "/") {
		c.path += "/" + escape(part)
	}
	if token != "" {
		c.header.Set("X-Vault-Token", token)
	}
	if v.namespace != "" {
		c.header.Set("X-Vault-Namespace", v.namespace)
	}
	return c
}

// askVault makes a call and decodes its reply. The decoder's own errors could
// quote a part of a secret.
func askVault[Reply any](ctx context.Context, v *vault, c call) (Reply, error) {
	var reply Reply
	body, err := v.do(ctx, c)
	if err == nil && json.Unmarshal(body, &reply) != nil {
		err = v.failed(c, errors.New("the reply is not what Vault sends"))
	}
	return reply, err
}

func (v *vault) logIn(ctx context.Context) (token, error) {
	c := v.call("log in", "auth/"+v.authMount+"/login", "")
	c.method = http.MethodPost
	c.body, _ = json.Marshal(v.proof) // Strings always encode.
	reply, err := askVault[struct {
		Auth struct {
			Token   string `json:"client_token"`
			Seconds int32  `json:"lease_duration"`
		}
	}](ctx, v, c)
	if err == nil && reply.Auth.Token == "" {
		err = v.failed(c, errors.New("the reply has no token"))
	}
	return token{reply.Auth.Token, cmp.Or(time.Duration(reply.Auth.Seconds)*time.Second, time.Hour)}, err
}

func (v *vault) currentToken(ctx context.Context, refused string) (value string, fresh bool, err error) {
	if v.token != "" {
		return v.token, true, nil
	}
	return v.session.token(ctx, v.base+" "+v.login, refused, v.logIn)
}

func (v *vault) verify(ctx context.Context, token string) error {
	_, err := v.do(ctx, v.call("check the token", "auth/token/lookup-self", token))
	return err
}

func (v *vault) check(ctx context.Context) (string, error) {
	token, _, err := v.currentToken(ctx, "")
	if err == nil && v.token != "" {
		err = v.verify(ctx, token)
	}
	return fmt.Sprintf("logged in to %s as %s", v.base, v.login), err
}

func (v *vault) get(ctx context.Context, key string) ([]byte, error) {
	slash := strings.LastIndexByte(key, '/')
	if slash < 0 {
		return nil, errors.New("a Vault key has the form PATH/FIELD")
	}
	path, field := strings.TrimPrefix(v.mount+"/"+key[:slash], "/"), key[slash+1:]
	token, fresh, err := v.currentToken(ctx, "")
	if err != nil {
		return nil, err
	}
	value, err := v.read(ctx, token, path, field)
	// 403 means a revoked token or a forbidden path. Only the first is worth a
	// login, which may use up a secret ID.
	if !fresh && refusedWith(err, http.StatusForbidden) && refusedWith(v.verify(ctx, token), http.StatusForbidden) {
		if token, _, err = v.currentToken(ctx, token); err == nil {
			value, err = v.read(ctx, token, path, field)
		}
	}
	return value, err
}

func (v *vault) read(ctx context.Context, token, path, field string) ([]byte, error) {
	path, versioned, err := v.locate(ctx, token, path)
	if err != nil {
		return nil, err
	}
	c := v.call("read the secret", path, token)
	type fields struct{ Data map[string]json.RawMessage }
	var secret fields
	if versioned {
		var reply struct{ Data fields }
		reply, err = askVault[struct{ Data fields }](ctx, v, c)
		secret = reply.Data
	} else {
		secret, err = askVault[fields](ctx, v, c)
	}
	if err != nil {
		return nil, err
	}
	value, ok := secret.Data[field]
	if !ok {
		return nil, v.failed(c, fmt.Errorf("the secret has no field %q", field))
	}
	var text string
	if json.Unmarshal(value, &text) == nil {
		return []byte(text), nil
	}
	return value, nil
}

// locate returns the API path of a secret, and whether its engine is KV 2. It
// refuses other engines: reading them can issue credentials, or show the node's
// own token.
func (v *vault) locate(ctx context.Context, token, path string) (string, bool, error) {
	if top, _, _ := strings.Cut(path, "/"); slices.Contains([]string{"auth", "sys", "identity", "cubbyhole"}, top) {
		return "", false, fmt.Errorf("%s/ is not a key-value engine", top)
	}
	mount, version := v.mount+"/", v.version
	if version == "" {
		c := v.call("find the engine", "sys/internal/ui/mounts/"+path, token)
		c.hints = map[int]string{http.StatusForbidden: "no engine is mounted there, or the token is not valid for it"}
		reply, err := askVault[struct {
			Data struct {
				Path, Type string
				Options    struct{ Version string }
			}
		}](ctx, v, c)
		switch {
		case refusedWith(err, http.StatusNotFound):
			return path, false, nil // A server from before KV 2.
		case err != nil:
			return "", false, err
		case reply.Data.Type != "kv" && reply.Data.Type != "generic":
			return "", false, v.failed(c, fmt.Errorf("the engine's type is %q, not kv", reply.Data.Type))
		}
		mount, version = reply.Data.Path, reply.Data.Options.Version
	}
	below, ok := strings.CutPrefix(path, mount)
	if !ok {
		return "", false, fmt.Errorf("the key must name a secret below the mount %q, then a field; a namespace belongs in the profile", mount)
	}
	if version == "2" {
		return mount + "data/" + below, true, nil
	}
	return path, false, nil
}

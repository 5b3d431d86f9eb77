package secrets

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A vault reads fields from HashiCorp Vault's key-value engine.
type vault struct {
	*server
	session   *session
	namespace string
	mount     string // If set, keys are below it.
	version   string // The KV version; "" means ask.

	// Either token is configured, or one is obtained by posting loginBody to authMount.
	token     string
	authMount string
	loginBody vaultLoginBody
}

type vaultLoginBody struct {
	RoleID   string `json:"role_id,omitempty"`
	SecretID string `json:"secret_id,omitempty"`
	Name     string `json:"name,omitempty"`
}

// followToActive allows the one redirect with which a standby server points to the
// active one. The token is sent there too, so the redirect must not leave verified TLS.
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
		credentials: []string{token, v.loginBody.RoleID, v.loginBody.SecretID}}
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

// callVault makes a call and decodes its reply. The decoder's own errors could
// quote a part of a secret.
func callVault[Reply any](ctx context.Context, v *vault, c call) (Reply, error) {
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
	c.body, _ = json.Marshal(v.loginBody) // Strings always encode.
	reply, err := callVault[struct {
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
	// 403 means a revoked token or a forbidden path. Only a revoked token justifies a new
	// login, which may use up a secret ID.
	if !fresh && hasStatus(err, http.StatusForbidden) && hasStatus(v.verify(ctx, token), http.StatusForbidden) {
		token, _, err = v.currentToken(ctx, token)
		if err == nil {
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
		reply, err = callVault[struct{ Data fields }](ctx, v, c)
		secret = reply.Data
	} else {
		secret, err = callVault[fields](ctx, v, c)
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
		reply, err := callVault[struct {
			Data struct {
				Path, Type string
				Options    struct{ Version string }
			}
		}](ctx, v, c)
		switch {
		case hasStatus(err, http.StatusNotFound):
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
		return "", false, fmt.Errorf("the key must name a secret below the mount %q, then a field; "+
			"a namespace belongs in the profile", mount)
	}
	if version == "2" {
		return mount + "data/" + below, true, nil
	}
	return path, false, nil
}

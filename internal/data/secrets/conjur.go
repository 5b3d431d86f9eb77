package secrets

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// A conjur reads variables from CyberArk Conjur, by version 5 of its API.
type conjur struct {
	*server
	session *session
	account string

	// Exactly one of these three is used to authenticate.
	accessToken string // Kept fresh by another program.
	apiKey      string
	enrolment   *enrolment
}

func explainConjur(body []byte) string {
	var reply struct{ Error struct{ Message string } }
	_ = json.Unmarshal(body, &reply) // Some refusals have no body.
	return reply.Error.Message
}

func authorization(token string) http.Header {
	return http.Header{"Authorization": {`Token token="` + token + `"`}}
}

func (c *conjur) authenticate(ctx context.Context) (token, error) {
	if c.enrolment != nil {
		var err error
		c.apiKey, err = c.enrolment.apiKey(ctx, c)
		if err != nil {
			return token{}, err
		}
	}
	request := call{
		name: "authenticate", method: http.MethodPost,
		path:   "/authn/" + escape(c.account) + "/" + escape(c.login) + "/authenticate",
		header: http.Header{"Content-Type": {"text/plain"}},
		body:   []byte(c.apiKey), credentials: []string{c.apiKey},
		hints: map[int]string{
			http.StatusUnauthorized: "the account, login or API key is wrong; a host logs in as host/ID",
		},
	}
	if c.enrolment != nil {
		request.hints[http.StatusUnauthorized] = "the stored API key is no longer valid; remove " + c.enrolment.path +
			" to enrol again"
	}
	body, err := c.do(ctx, request)
	if err != nil {
		return token{}, err
	}
	var signed struct{ Payload string }
	if json.Unmarshal(body, &signed) != nil || signed.Payload == "" {
		return token{}, c.failed(request, errors.New("the reply is not a Conjur access token"))
	}
	return token{base64.StdEncoding.EncodeToString(body), tokenLifetime(signed.Payload)}, nil
}

// tokenLifetime returns the time between a token's issue and its expiry. Both times are
// the server's, so the node's clock does not matter.
func tokenLifetime(payload string) time.Duration {
	var claims struct{ Iat, Exp int64 }
	text, err := base64.URLEncoding.DecodeString(payload)
	if err != nil || json.Unmarshal(text, &claims) != nil || claims.Iat == 0 || claims.Exp <= claims.Iat {
		return 5 * time.Minute
	}
	return time.Duration(claims.Exp-claims.Iat) * time.Second
}

func (c *conjur) currentToken(ctx context.Context, refused string) (value string, fresh bool, err error) {
	if c.accessToken != "" {
		return c.accessToken, true, nil
	}
	return c.session.token(ctx, c.base+" "+c.account+" "+c.login, refused, c.authenticate)
}

func (c *conjur) get(ctx context.Context, id string) ([]byte, error) {
	fetch := func(token string) ([]byte, error) {
		return c.do(ctx, call{
			name: "fetch the secret", method: http.MethodGet,
			path:   "/secrets/" + escape(c.account) + "/variable/" + escape(id),
			header: authorization(token), credentials: []string{token},
			hints: map[int]string{
				http.StatusUnauthorized: "the access token was refused",
				http.StatusForbidden:    "this login lacks the execute privilege on the variable",
				http.StatusNotFound:     "the variable is absent, has no value, or is hidden from this login",
			},
		})
	}
	token, fresh, err := c.currentToken(ctx, "")
	if err != nil {
		return nil, err
	}
	value, err := fetch(token)
	if !fresh && hasStatus(err, http.StatusUnauthorized) {
		token, _, err = c.currentToken(ctx, token)
		if err == nil {
			value, err = fetch(token)
		}
	}
	return value, err
}

func (c *conjur) check(ctx context.Context) (string, error) {
	token, _, err := c.currentToken(ctx, "")
	if err == nil && c.accessToken != "" {
		_, err = c.do(ctx, call{name: "check the token", method: http.MethodGet, path: "/whoami",
			header: authorization(token), credentials: []string{token}})
	}
	return fmt.Sprintf("logged in to %s as %s", c.base, c.login), err
}

package enrol

import (
	"context"
	"strings"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/protocol"
)

// TokenOptions describes a join token. Lifetime and Uses are required.
type TokenOptions struct {
	Lifetime   time.Duration
	Uses       int
	Identities []string
	// Brokers, Collectives and PolicyDir are what new nodes start with. Each
	// defaults to the administrator's own.
	Brokers, Collectives []string
	PolicyDir            string
}

// CreateToken returns a new token's text, and the broker's record of the token.
func (a *Admin) CreateToken(ctx context.Context, opts TokenOptions) (text string, made protocol.JoinToken, err error) {
	b, err := bootstrapOf(a.cfg)
	if err != nil {
		return "", made, err
	}
	own, err := pki.ReadCertificates(config.X509Cert.Get(a.cfg))
	if err != nil {
		return "", made, err
	}
	if opts.PolicyDir != "" {
		b.Policies, err = readPolicies(opts.PolicyDir, "")
	} else {
		b.Policies, err = readPolicies(configDir(a.cfg.Dir()).firstPolicies(), own[0].Subject.CommonName)
	}
	if err != nil {
		return "", made, err
	}
	if len(opts.Collectives) > 0 {
		b.Collectives = opts.Collectives
	}
	if len(opts.Brokers) == 0 {
		opts.Brokers = brokersOf(a.cfg)
	}
	token, encoded, err := newToken(b, opts.Brokers)
	if err != nil {
		return "", made, err
	}
	text, err = token.Encode()
	if err != nil {
		return "", made, err
	}
	made, err = change(ctx, a, protocol.OpTokenCreate, protocol.NewToken{
		Secret:     protocol.Sum([]byte(token.Secret)),
		Lifetime:   opts.Lifetime.Milliseconds(),
		Uses:       opts.Uses,
		Identities: opts.Identities,
		Bootstrap:  encoded,
	})
	return text, made, err
}

// Tokens lists the join tokens, oldest first.
func (a *Admin) Tokens(ctx context.Context) ([]protocol.JoinToken, error) {
	return ask(ctx, a, protocol.OpTokenList, protocol.None{})
}

// DeleteToken withdraws a token, given its id or its text, and returns the id.
func (a *Admin) DeleteToken(ctx context.Context, idOrToken string) (protocol.TokenID, error) {
	id := protocol.TokenID(strings.ToLower(idOrToken))
	if token, err := ParseToken(idOrToken); err == nil {
		id = protocol.TokenIDOf(protocol.Sum([]byte(token.Secret)))
	}
	_, err := change(ctx, a, protocol.OpTokenDelete, id)
	return id, err
}

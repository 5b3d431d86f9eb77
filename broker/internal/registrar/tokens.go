package registrar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"example.org/muster/internal/wire/protocol"
)

const (
	maxTokenLife = 366 * 24 * time.Hour
	// An expired token is kept this long, so that a joining host is told that it
	// expired.
	expiredTokenRetention = 24 * time.Hour
	// revocationMargin is how long after a revocation's timestamp the revoked caller
	// could still have created tokens. Clocks differ, and closing a connection takes
	// a moment.
	revocationMargin = protocol.MaxSkew + 10*time.Second
)

// A token is stored under its id.
type token struct {
	protocol.JoinToken
	Secret    protocol.Digest `json:"secret"`
	Bootstrap []byte          `json:"bundle"`
	// CreatorSince is the start of validity of the certificate that created the
	// token.
	CreatorSince protocol.Millis `json:"creator_since,omitempty"`
}

// creatorRevoked reports whether t's creator has been revoked. Such tokens are
// invalid, so that whoever stole an administrator's key cannot keep using tokens
// made with it.
func (r *Registrar) creatorRevoked(t *token) bool {
	since := cmp.Or(t.CreatorSince, protocol.At(t.Created.Time().Add(-revocationMargin)))
	return r.revokedAt(&holder{Kind: protocol.KindCaller, Name: t.Creator, Begins: since}) != 0
}

// checkTokenValid refuses a token that has expired or whose creator was revoked.
func (r *Registrar) checkTokenValid(t *token) error {
	switch {
	case time.Now().After(t.Expires.Time()):
		return fmt.Errorf("the token expired at %s", t.Expires.Time().UTC().Format(time.RFC3339))
	case r.creatorRevoked(t):
		return fmt.Errorf("the token was made by %s, who has since been revoked", t.Creator)
	}
	return nil
}

var errUnknownToken = errors.New("the token is unknown: deleted, long expired, or another fleet's")

// updateToken lets change edit the token with that secret.
func (r *Registrar) updateToken(ctx context.Context, secret string, change func(*token) error) (*token, error) {
	digest := protocol.Sum([]byte(secret))
	return update(ctx, r.tokens, string(protocol.TokenIDOf(digest)), func(t *token) (*token, error) {
		if t == nil || t.Secret != digest {
			return nil, errUnknownToken
		}
		return t, change(t)
	})
}

func (r *Registrar) findToken(ctx context.Context, secret string) (*token, error) {
	return r.updateToken(ctx, secret, func(*token) error { return nil })
}

// isToken decides whether a joining host may connect. While the store is
// unavailable it accepts the connection, so that the host can be told to wait. The
// join itself checks the token again.
func (r *Registrar) isToken(secret string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if _, err := r.findToken(ctx, secret); !unavailable(err) {
		return err
	}
	return nil
}

func (r *Registrar) createToken(
	ctx context.Context, from protocol.Peer, q protocol.NewToken,
) (protocol.JoinToken, error) {
	if err := r.requireCA(); err != nil {
		return protocol.JoinToken{}, err
	}
	if q.Uses < 1 || q.Lifetime < 1 || q.Lifetime > maxTokenLife.Milliseconds() || len(q.Bootstrap) > protocol.MaxBootstrap {
		return protocol.JoinToken{}, errors.New("a token needs at least one use, a life of at most 366 days, " +
			"and at most 256 KiB of CAs and policies")
	}
	for _, pattern := range q.Identities {
		_, err := path.Match(pattern, "")
		example := strings.NewReplacer("*", "x", "?", "x", "[", "", "]", "").Replace(pattern)
		if err != nil || !protocol.ValidName(example) {
			return protocol.JoinToken{}, fmt.Errorf("%.80q is not an identity or a pattern such as web*.example.com",
				pattern)
		}
	}
	now, id := protocol.At(time.Now()), protocol.TokenIDOf(q.Secret)
	since := cmp.Or(r.connected()[from], &holder{}).Begins
	t, err := update(ctx, r.tokens, string(id), func(old *token) (*token, error) {
		if old != nil && old.Secret != q.Secret {
			return nil, errors.New("another token has the same id; try again")
		}
		return cmp.Or(
			old,
			&token{Secret: q.Secret, Bootstrap: q.Bootstrap, CreatorSince: since, JoinToken: protocol.JoinToken{
				ID:         id,
				Creator:    from.Name,
				Created:    now,
				Expires:    now + protocol.Millis(q.Lifetime),
				Uses:       q.Uses,
				Identities: q.Identities,
			}},
		), nil
	})
	if err != nil {
		return protocol.JoinToken{}, err
	}
	r.Log.Info().
		Str("token", string(id)).
		Str("by", from.Name).
		Int("uses", t.Uses).
		Time("expires", t.Expires.Time()).
		Msg("made a join token")
	return t.JoinToken, nil
}

func (r *Registrar) listTokens(ctx context.Context, _ protocol.Peer, _ protocol.None) ([]protocol.JoinToken, error) {
	tokens, err := r.tokens.List(ctx, ">")
	list := []protocol.JoinToken{}
	for _, t := range tokens {
		if !r.creatorRevoked(&t.Value) {
			list = append(list, t.Value.JoinToken)
		}
	}
	slices.SortFunc(list, func(a, b protocol.JoinToken) int { return cmp.Compare(a.Created, b.Created) })
	return list, err
}

func (r *Registrar) deleteToken(
	ctx context.Context, from protocol.Peer, id protocol.TokenID,
) (none protocol.None, err error) {
	var t *token
	if protocol.ValidName(string(id)) && !strings.Contains(string(id), ".") {
		if t, _, err = load(ctx, r.tokens, string(id)); err != nil {
			return none, err
		}
	}
	if t == nil {
		// The message leaves out the id, because the user may have passed the secret
		// token by mistake.
		return none, refusal(protocol.CodeNotFound, "no token has that id; mco token list shows them")
	}
	err = r.tokens.Delete(ctx, string(id))
	if err == nil {
		r.Log.Info().Str("token", string(id)).Str("by", from.Name).Msg("deleted a join token")
	}
	return none, err
}

// dropExpiredTokens deletes old tokens. It ignores errors, because its next run
// tries again.
func (r *Registrar) dropExpiredTokens(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	tokens, _ := r.tokens.List(ctx, ">")
	for key, t := range tokens {
		if time.Since(t.Value.Expires.Time()) > expiredTokenRetention {
			_ = r.tokens.Delete(ctx, key)
		}
	}
}

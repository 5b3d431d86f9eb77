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
	// An expired token is kept this long, so that a joiner is told why it failed.
	tokenAfterlife = 24 * time.Hour
	// lateTokens is how long after the time on a revocation its holder may still
	// make tokens: clocks differ, and connections take a moment to close.
	lateTokens = protocol.MaxSkew + 10*time.Second
)

// A token is stored under its id.
type token struct {
	protocol.JoinToken
	Secret protocol.Digest `json:"secret"`
	Bundle []byte          `json:"bundle"`
	// CreatorSince is when the certificate that made the token began.
	CreatorSince protocol.Millis `json:"creator_since,omitempty"`
}

// orphaned reports whether t's creator has been revoked. The thief of an
// administrator's key must not keep a way in.
func (r *Registrar) orphaned(t *token) bool {
	since := cmp.Or(t.CreatorSince, protocol.At(t.Created.Time().Add(-lateTokens)))
	return r.revokedAt(&holder{Kind: protocol.KindCaller, Name: t.Creator, Begins: since}) != 0
}

// checkLive refuses a token that is good for nothing any more.
func (r *Registrar) checkLive(t *token) error {
	switch {
	case time.Now().After(t.Expires.Time()):
		return fmt.Errorf("the token expired at %s", t.Expires.Time().UTC().Format(time.RFC3339))
	case r.orphaned(t):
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

// isToken decides whether a joiner may connect. While the store is away it lets
// one in, to be told to wait; joining looks the token up again.
func (r *Registrar) isToken(secret string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if _, err := r.findToken(ctx, secret); !unavailable(err) {
		return err
	}
	return nil
}

func (r *Registrar) createToken(ctx context.Context, from protocol.Peer, q protocol.NewToken) (protocol.JoinToken, error) {
	if err := r.needCA(); err != nil {
		return protocol.JoinToken{}, err
	}
	if q.Uses < 1 || q.Lifetime < 1 || q.Lifetime > maxTokenLife.Milliseconds() || len(q.Bundle) > protocol.MaxBundle {
		return protocol.JoinToken{}, errors.New("a token needs at least one use, a life of at most 366 days, and at most 256 KiB of CAs and policies")
	}
	for _, pattern := range q.Identities {
		if _, err := path.Match(pattern, ""); err != nil || !protocol.ValidName(strings.NewReplacer("*", "x", "?", "x", "[", "", "]", "").Replace(pattern)) {
			return protocol.JoinToken{}, fmt.Errorf("%.80q is not an identity or a pattern such as web*.example.com", pattern)
		}
	}
	now, id := protocol.At(time.Now()), protocol.TokenIDOf(q.Secret)
	since := cmp.Or(r.connected()[from], &holder{}).Begins
	t, err := update(ctx, r.tokens, string(id), func(old *token) (*token, error) {
		if old != nil && old.Secret != q.Secret {
			return nil, errors.New("another token has the same id; try again")
		}
		return cmp.Or(old, &token{Secret: q.Secret, Bundle: q.Bundle, CreatorSince: since, JoinToken: protocol.JoinToken{
			ID: id, Creator: from.Name, Created: now, Expires: now + protocol.Millis(q.Lifetime), Uses: q.Uses, Identities: q.Identities,
		}}), nil
	})
	if err != nil {
		return protocol.JoinToken{}, err
	}
	r.Log.Info().Str("token", string(id)).Str("by", from.Name).Int("uses", t.Uses).Time("expires", t.Expires.Time()).Msg("made a join token")
	return t.JoinToken, nil
}

func (r *Registrar) listTokens(ctx context.Context, _ protocol.Peer, _ protocol.None) ([]protocol.JoinToken, error) {
	tokens, err := r.tokens.List(ctx, ">")
	list := []protocol.JoinToken{}
	for _, t := range tokens {
		if !r.orphaned(&t.Value) {
			list = append(list, t.Value.JoinToken)
		}
	}
	slices.SortFunc(list, func(a, b protocol.JoinToken) int { return cmp.Compare(a.Created, b.Created) })
	return list, err
}

func (r *Registrar) deleteToken(ctx context.Context, from protocol.Peer, id protocol.TokenID) (none protocol.None, err error) {
	var t *token
	if protocol.ValidName(string(id)) && !strings.Contains(string(id), ".") {
		if t, _, err = load(ctx, r.tokens, string(id)); err != nil {
			return none, err
		}
	}
	if t == nil {
		// It is not quoted, since it may be the token itself.
		return none, refusal(protocol.CodeNotFound, "no token has that id; mco token list shows them")
	}
	if err = r.tokens.Delete(ctx, string(id)); err == nil {
		r.Log.Info().Str("token", string(id)).Str("by", from.Name).Msg("deleted a join token")
	}
	return none, err
}

// dropExpiredTokens leaves to its next turn whatever fails.
func (r *Registrar) dropExpiredTokens(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	tokens, _ := r.tokens.List(ctx, ">")
	for key, t := range tokens {
		if time.Since(t.Value.Expires.Time()) > tokenAfterlife {
			_ = r.tokens.Delete(ctx, key)
		}
	}
}

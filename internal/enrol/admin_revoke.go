package enrol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/protocol"
)

// Revoke revokes every certificate of a node or a caller, and returns the holder. If kind is empty,
// name must be "cert=NAME" or match exactly one holder.
func (a *Admin) Revoke(ctx context.Context, kind protocol.Kind, name string) (who protocol.Peer, err error) {
	who = protocol.Peer{Kind: kind, Name: name}
	if bare, ok := strings.CutPrefix(name, pki.CallerPrefix); ok && kind != protocol.KindNode {
		who = protocol.Peer{Kind: protocol.KindCaller, Name: bare}
	}
	if err := pki.CheckName(who.Name); err != nil {
		return who, err
	}
	if who.Kind == "" {
		who, err = a.identify(ctx, name)
		if err != nil {
			return who, err
		}
	} else {
		a.warnIfUnknown(ctx, who)
	}
	question := protocol.Revoke{Kind: who.Kind, Name: who.Name}
	if who.Kind == protocol.KindNode {
		_, err = change(ctx, a, protocol.OpCertRevoke, question)
		return who, err
	}
	ca, err := openCallerCA(a.cfg)
	if err == nil {
		err = a.fetchRevocations(ctx, ca)
	}
	if err == nil {
		question.Lists, err = ca.revoke(who.Name)
	}
	if err != nil {
		return who, err
	}
	_, err = change(ctx, a, protocol.OpCertRevoke, question)
	return who, errors.Join(err, ca.mergeRevocations(question.Lists))
}

// warnIfUnknown warns if no certificate has this name. Revoking a misspelt name succeeds, and the
// administrator could believe that the intended holder was revoked.
func (a *Admin) warnIfUnknown(ctx context.Context, who protocol.Peer) {
	holders, err := a.Holders(ctx, who.Name)
	holders = slices.DeleteFunc(holders, func(h protocol.Holder) bool { return h.Kind != who.Kind })
	if err != nil || slices.ContainsFunc(holders, func(h protocol.Holder) bool { return h.Name == who.Name }) {
		return // If the list is unavailable, the revocation proceeds without a warning.
	}
	warning := fmt.Sprintf("no certificate of the %s %s is known, so this may cut off nobody", who.Kind, who.Name)
	if len(holders) > 0 {
		warning += fmt.Sprintf("; letter case counts, and %q is not revoked by it", holders[0].Name)
	}
	a.user.Warn(warning)
}

// identify returns the one holder that has this name. An exact match is preferred to one that
// differs in case.
func (a *Admin) identify(ctx context.Context, name string) (protocol.Peer, error) {
	holders, err := a.Holders(ctx, name)
	exact := slices.DeleteFunc(slices.Clone(holders), func(h protocol.Holder) bool { return h.Name != name })
	if len(exact) > 0 {
		holders = exact
	}
	switch {
	case err != nil:
		return protocol.Peer{}, fmt.Errorf("finding out who %s is: %w", name, err)
	case len(holders) == 1 && !strings.EqualFold(holders[0].Name, name),
		len(holders) == 1 && holders[0].Kind != protocol.KindNode && holders[0].Kind != protocol.KindCaller:
		// The broker is not trusted, so it must not be able to choose whom the caller CA revokes.
		return protocol.Peer{}, fmt.Errorf("the broker was asked about %s, and answered about someone else", name)
	case len(holders) == 1:
		return protocol.Peer{Kind: holders[0].Kind, Name: holders[0].Name}, pki.CheckName(holders[0].Name)
	case len(holders) > 1:
		return protocol.Peer{}, fmt.Errorf(
			"%s names more than one holder; write cert=%[1]s for the caller, or --node %[1]s",
			name,
		)
	}
	all, _ := a.Holders(ctx, "") // The list is used only to suggest a name.
	names := make([]string, len(all))
	for i, h := range all {
		names[i] = h.Name
	}
	return protocol.Peer{}, fmt.Errorf("no certificate of %s is known%s\n"+
		"To revoke the name all the same, write cert=%[1]s or --node %[1]s", name, suggest.Hint(name, names))
}

// fetchRevocations merges the broker's revocation lists into those of the CA.
func (a *Admin) fetchRevocations(ctx context.Context, ca *callerCA) error {
	fromBroker, err := ask(ctx, a, protocol.OpRevocations, protocol.Revocations{})
	if err != nil {
		return err
	}
	return ca.mergeRevocations(fromBroker.Lists)
}

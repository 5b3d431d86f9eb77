package client

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// ErrNoTargets is wrapped by the error of a call that matches no node.
var ErrNoTargets = errors.New("no node matched")

// noTargets returns the error that explains why no node matched.
func noTargets(q transport.Query, found transport.Matches) error {
	var why []string
	for _, reason := range slices.Sorted(maps.Keys(found.Lacking)) {
		if reason != "" {
			why = append(why, inactiveAgentText(q.Agent, reason, found.Lacking[reason]))
		}
	}
	switch {
	case len(why) > 0:
		return fmt.Errorf("%w: %s", ErrNoTargets, strings.Join(why, "; "))
	case len(found.Lacking) > 0 && q.Agent == bundle.Agent:
		return fmt.Errorf("%w: %s", ErrNoTargets, noBundleAgent)
	case len(found.Lacking) > 0:
		return fmt.Errorf("%w: none has the agent %q%s", ErrNoTargets, q.Agent, suggest.Hint(q.Agent, found.Agents))
	case found.Explanation != "":
		return fmt.Errorf("%w in the collective %s: %s", ErrNoTargets, q.Collective, found.Explanation)
	}
	return fmt.Errorf("%w in the collective %s", ErrNoTargets, q.Collective)
}

// warnOfTypos warns of what the roster found misspelt in a selection, apart from what its
// explanation says.
func (c *Client) warnOfTypos(found protocol.RosterAnswer) {
	for _, typo := range found.Typos {
		if !strings.Contains(found.Explanation, typo) {
			c.warn(typo)
		}
	}
}

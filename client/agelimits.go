package client

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/security"
)

// entryOf returns the selected node with this identity.
func (p *Plan) entryOf(identity string) (protocol.Entry, bool) {
	i, found := slices.BinarySearchFunc(p.matches.Nodes, identity, func(e protocol.Entry, identity string) int {
		return strings.Compare(e.Identity, identity)
	})
	if !found {
		return protocol.Entry{}, false
	}
	return p.matches.Nodes[i], true
}

// queueLimits groups targets by the max_queue that they declared.
func (p *Plan) queueLimits(identities []string) (groups []protocol.QueueLimit) {
	index := map[protocol.AgeLimits]int{}
	for _, identity := range identities {
		e, _ := p.entryOf(identity) // The zero entry has declared nothing.
		limits := p.matches.CapabilitiesOf(e).AgeLimits
		limits.MaxTTL = 0
		i, ok := index[limits]
		if !ok {
			i, index[limits] = len(groups), len(groups)
			groups = append(groups, protocol.QueueLimit{AgeLimits: limits})
		}
		groups[i].Targets = append(groups[i].Targets, identity)
	}
	return groups
}

// queueDeadline is like [protocol.AgeLimits.QueueDeadline], and also says if the caller's
// certificate is what ends the wait.
func queueDeadline(
	limits protocol.AgeLimits, issued time.Time, life time.Duration, expiry security.Expiry,
) (deadline time.Time, text string) {
	deadline, text = limits.QueueDeadline(issued, issued.Add(life))
	switch {
	case expiry.At.IsZero() || deadline.Before(expiry.At):
		return deadline, text
	case expiry.Certain:
		return deadline, text + "; the queue ends when your certificate expires"
	}
	return deadline, protocol.UntilText(expiry.At) + ", when your certificate expires; " +
		"a node that lists your key itself accepts it " + text
}

// warnOfShortTTL warns if the request asks for a longer life than some targets allow. It says
// nothing about the configured ttl, which would be repeated on every call.
func (p *Plan) warnOfShortTTL() {
	c := p.session.client
	if p.req.TTL == config.TTL.Get(c.cfg) {
		return
	}
	capped, shortest := 0, p.req.TTL
	for _, e := range p.matches.Nodes {
		limits := p.matches.CapabilitiesOf(e).AgeLimits
		if limits.Declared && limits.MaxTTL < p.req.TTL {
			capped++
			shortest = min(shortest, limits.MaxTTL)
		}
	}
	if capped > 0 {
		c.warn(fmt.Sprintf("the ttl is %v, but max_ttl cuts it on %d of the targets, to as little as %v",
			p.req.TTL, capped, shortest.Round(time.Millisecond)))
	}
}

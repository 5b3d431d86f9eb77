package node

import (
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// rejoin registers the node with one question, and reports whether it has. It has not if the node
// has changed, if it has missed a revocation or a bundle, or if the broker is of release 1.0.
func (n *Node) rejoin(conn *bus.Conn, updater *trust.Updater) bool {
	n.registrar.sending.Lock()
	defer n.registrar.sending.Unlock()
	c, last := n.components.Load(), n.registrar.last.Load()
	unchanged := last.covers(c.facts.Current(), c.agents.Load(), protocol.Features(), c.bundleStatus())
	// Only catching up can withdraw the node's refusal of a bundle.
	if !unchanged || n.bundles.catchUp.refusal.Load() != nil {
		return false
	}
	revocations, err := updater.RevocationsDigest()
	if err != nil {
		return false
	}
	question := protocol.Rejoin{Hello: n.newHello(conn), Revocations: revocations}
	question.Hello.Digest = last.digest
	if c.takesBundles() {
		question.Bundles = &protocol.CurrentBundlesQuery{After: n.bundles.state.Load().Current.Serial}
	}
	answer, err := bus.Ask(conn.Context(), conn, protocol.OpRejoin, question)
	return err == nil && answer.Registered
}

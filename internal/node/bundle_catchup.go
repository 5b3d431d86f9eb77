package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.org/muster/internal/bundle"
	"example.org/muster/internal/node/audit"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const (
	// catchUpEvery is the number of polls between two questions of a connected node, which makes two
	// minutes. It may have lost a notice, or been unable to take a bundle.
	catchUpEvery = 30
	// catchUpPatience is how long catching up may delay a registration.
	catchUpPatience = 10 * time.Second
	// refetchAfter is how long the node waits before it fetches a bundle again that it found invalid.
	refetchAfter = 10 * time.Minute
	viaCatchUp   = "catch-up"
)

// catchUp is the state of a node's search for the bundles that it missed.
type catchUp struct {
	// running is held for a whole search, and waiting is true while another waits for it.
	running sync.Mutex
	waiting atomic.Bool
	// invalid holds the bundles that were fetched and refused, by their headers' digests.
	invalid map[protocol.Digest]invalidBundle
	// refusal is nil unless there is a released bundle for this node that it cannot take.
	refusal atomic.Pointer[bundleRefusal]
}

type invalidBundle struct {
	err error
	// The refusal holds for the components under, until retryAt.
	under   *components
	retryAt time.Time
}

type bundleRefusal struct {
	serial uint64
	why    string
}

// catchUpFirst catches up before the node registers, so that its queued jobs meet the current policies.
func (n *Node) catchUpFirst(conn *bus.Conn) {
	if !n.components.Load().takesBundles() {
		return
	}
	done := make(chan struct{})
	n.background.Go(func() {
		defer close(done)
		n.bundles.catchUp.running.Lock()
		defer n.bundles.catchUp.running.Unlock()
		n.takeMissedBundles(conn)
	})
	select {
	case <-done:
	case <-conn.Context().Done():
	case <-time.After(catchUpPatience):
	}
}

// catchUpSoon catches up in the background.
func (n *Node) catchUpSoon() {
	u := &n.bundles.catchUp
	c := n.acquireComponents() // Close does not wait for the background until this is released.
	if c == nil {
		return
	}
	defer n.releaseComponents(c)
	if !c.takesBundles() || !u.waiting.CompareAndSwap(false, true) {
		return
	}
	n.background.Go(func() {
		u.running.Lock()
		defer u.running.Unlock()
		u.waiting.Store(false)
		// The revocation lists have been fetched on a connection that has registered.
		if conn := n.registrar.conn.Load(); conn != nil {
			n.takeMissedBundles(conn)
		}
	})
}

// noteRelease handles a notice from the broker, which may say that a bundle has been released.
func (n *Node) noteRelease(_ string, data []byte) {
	var notice protocol.Notice
	if json.Unmarshal(data, &notice) == nil && notice.Bundle > n.bundles.state.Load().Current.Serial {
		n.catchUpSoon()
	}
}

// takeMissedBundles asks the broker for released bundles, and takes the latest that it can. That may
// let it take a later one, so it goes on until none is left.
func (n *Node) takeMissedBundles(conn *bus.Conn) {
	if !conn.IsBroker() {
		return
	}
	query := protocol.CurrentBundlesQuery{After: n.bundles.state.Load().Current.Serial}
	answer, err := bus.Ask(n.draining, conn, protocol.OpCurrentBundles, query)
	if err != nil {
		n.log.Debug().Err(err).Msg("cannot ask the broker for bundles")
		return
	}
	missed := sortReleased(answer.Bundles)
	for taken := true; taken; {
		c := n.acquireComponents()
		if c == nil {
			return
		}
		taken = c.takesBundles() && c.takeLatest(missed)
		n.releaseComponents(c)
	}
}

// A released is a bundle from the broker, with what its header claims.
type released struct {
	protocol.CurrentBundle
	claimed protocol.BundleHeader
}

// sortReleased returns the bundles with the highest serial first.
func sortReleased(bundles []protocol.CurrentBundle) (sorted []released) {
	for _, b := range bundles[:min(len(bundles), protocol.MaxCurrentBundles)] {
		header, _ := protocol.DecodeBundleHeader(b.Header.Payload) // Opening it reports the error.
		sorted = append(sorted, released{b, header})
	}
	slices.SortStableFunc(sorted, func(a, b released) int { return cmp.Compare(b.claimed.Serial, a.claimed.Serial) })
	return sorted
}

// errNotOffered reports a bundle that the node has no reason to take.
var errNotOffered = errors.New("the bundle is not for this node")

// takeLatest takes the first of the bundles that it can. If there is none, it reports why it could not
// take the first.
func (c *components) takeLatest(missed []released) (taken bool) {
	n := c.node
	var first *released
	var firstErr error
	for i := range missed {
		err := c.take(&missed[i])
		switch {
		case err == nil:
			return true
		case n.draining.Err() != nil || n.bundles.state.Load().Pending.Serial != 0:
			return false
		case first == nil && !errors.Is(err, errNotOffered):
			first, firstErr = &missed[i], err
		}
	}
	n.reportRefusal(first, firstErr)
	return false
}

// reportRefusal declares and audits why the node cannot take b, unless it has done so. b may be nil.
func (n *Node) reportRefusal(b *released, err error) {
	var refusal *bundleRefusal
	if b != nil {
		why := fmt.Sprintf("cannot take %v: %.*s", b.claimed.BundleID, maxLimitedReason, err.Error())
		refusal = &bundleRefusal{b.claimed.Serial, why}
	}
	last := n.bundles.catchUp.refusal.Swap(refusal)
	if last == refusal || last != nil && refusal != nil && *last == *refusal {
		return
	}
	n.registrar.notifyChange()
	if b == nil {
		return
	}
	entry := audit.Entry{
		Event: audit.Refusal, RequestID: protocol.NewID(), Caller: fmt.Sprintf("%.300s", b.claimed.Signer),
		Agent: bundle.Agent, Action: bundle.Install, Via: viaCatchUp, Data: bundle.ConfirmInputs(b.claimed.BundleID),
		Outcome: string(protocol.Denied), Reason: refusal.why, Unverified: is[unverifiedError](err),
	}
	var allowed bool
	entry.Omitted, allowed = n.refusalLimiter.allow(time.Now())
	if allowed {
		n.log.Warn().Msg(refusal.why)
		n.auditBundle(entry)
	}
}

// An unverifiedError reports a bundle whose header or release is not known to be its signer's.
type unverifiedError struct{ error }

// take installs a released bundle, if its signer could have pushed it to this node.
func (c *components) take(b *released) error {
	n := c.node
	o := &offer{BundleHeader: b.claimed, signed: b.Header, released: true}
	if o.checkSerial(n.bundles.state.Load()) != nil {
		return errNotOffered
	}
	var err error
	o.BundleHeader, err = b.Open(c.provider)
	if err != nil {
		return unverifiedError{err}
	}
	e := c.newEvaluator(n.draining)
	selected, err := e.isFor(o)
	if err != nil {
		return err
	}
	if !selected {
		return errNotOffered
	}
	entry, err := e.allowReleased(o, b.CurrentBundle)
	if err != nil {
		return err
	}

	u, header := &n.bundles.catchUp, protocol.Sum(o.signed.Payload)
	if known := u.invalid[header]; known.under == c && time.Now().Before(known.retryAt) {
		return known.err
	}
	if err := n.fetch(n.draining, o, false); err != nil {
		return err
	}
	err = c.installReleased(n.draining, o, entry)
	if u.invalid == nil || err == nil || len(u.invalid) >= protocol.MaxCurrentBundles {
		u.invalid = map[protocol.Digest]invalidBundle{}
	}
	if err != nil {
		u.invalid[header] = invalidBundle{err, c, time.Now().Add(refetchAfter)}
	}
	return err
}

// allowReleased applies the node's policy to the call that would install the offer, and returns that
// call's audit entry.
func (e *evaluator) allowReleased(o *offer, b protocol.CurrentBundle) (entry audit.Entry, err error) {
	request := e.question(o.Signer, bundle.Agent, bundle.Install)
	request.CallerKey, request.Reason = o.SignerKey, o.Reason
	request.Inputs = e.policyInputs(bundle.Agent, bundle.Install, bundle.InstallInputs(o.signed), nil)
	var p *proposal
	if b.Proposal != nil {
		p, err = e.openProposal(o, b.Proposal)
		if err != nil {
			return entry, fmt.Errorf("its proposal: %w", err)
		}
		request.Reason, request.Approvers = p.Reason, p.approvers
	}
	entry = bundleEntry(audit.Request, o.record())
	entry.Action, entry.Via = bundle.Install, viaCatchUp
	entry.RequestTime, entry.CallReason = o.Issued.Time(), request.Reason
	p.describe(&entry)
	_, err = e.decide(request)
	if err != nil || p == nil {
		return entry, p.explain(err)
	}
	for _, envelope := range b.Rejections[:min(len(b.Rejections), protocol.MaxApprovals)] {
		request.Rejecter = p.rejecterOf(envelope, e.provider)
		if _, err := e.decide(request); err != nil {
			return entry, p.rejection(request.Rejecter, err)
		}
	}
	return entry, nil
}

// openProposal verifies the proposal to install exactly the offer's header, and finds its approvers.
// Its list of nodes does not apply, because the header that was approved says which nodes the bundle
// is for. The broker has checked that it was still open when the bundle was released.
func (e *evaluator) openProposal(o *offer, ref *protocol.ProposalRef) (*proposal, error) {
	signed, err := protocol.DecodeProposalHead(ref.Head)
	if err != nil {
		return nil, err
	}
	call := protocol.Call{
		Caller: o.Signer, Collective: o.Collective, Reason: signed.Reason, Proposal: ref,
		Agent: bundle.Agent, Action: bundle.Install, Inputs: bundle.InstallInputs(o.signed),
	}
	if _, err := call.Proposed(); err != nil {
		return nil, err
	}
	p := &proposal{SignedProposal: signed}
	proposer, err := p.verifyProposer(e.provider, o.SignerKey)
	if err != nil {
		return nil, err
	}
	for _, envelope := range ref.Approvals[:min(len(ref.Approvals), protocol.MaxApprovals)] {
		p.addApproval(envelope, e.provider, proposer.Key, o.SignerKey)
	}
	return p, nil
}

// installReleased makes a fetched offer the current bundle.
func (c *components) installReleased(ctx context.Context, o *offer, entry audit.Entry) error {
	n := c.node
	n.reloading.Lock()
	defer n.reloading.Unlock()
	next, err := c.prepare(ctx, o)
	if err != nil {
		return err
	}
	if err := c.audit.Write(entry); err != nil {
		n.discard(next)
		return fmt.Errorf("it cannot be audited: %w", err)
	}
	entry.Event, entry.Data, entry.Outcome = audit.Result, nil, string(protocol.OK)
	err = n.storeBundle(o, n.bundles.state.Load().Installing(next.bundle).Confirmed())
	if err == nil {
		n.retire(n.switchTo(next))
		n.registrar.notifyChange()
		n.log.Info().Str("caller", o.Signer).Msgf("caught up with %v", o.BundleID)
	} else {
		n.discard(next)
		entry.Outcome, entry.Reason = string(protocol.Failed), err.Error()
	}
	n.auditBundle(entry)
	return err
}

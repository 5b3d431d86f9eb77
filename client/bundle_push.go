package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// PushOptions modify a push.
type PushOptions struct {
	// Noop makes each node fetch and validate the bundle, and change nothing.
	Noop bool
}

// Push returns the request that installs the bundle. Add its Selection and any rollout. It cannot
// be detached or queued.
//
// Preparing it chooses the serial and signs the bundle. Running it confirms each node as soon as
// that has installed the bundle, and only a confirmed node is ok. If every connected target is
// ok, the bundle becomes current for the selection, so that other nodes fetch it when they connect.
// See [Summary.Push]. A [Session] needs the actions "bundle install" and "bundle confirm".
func (b *Bundle) Push(opts PushOptions) Request {
	req := Request{Agent: bundle.Agent, Action: bundle.Install, bundle: b}
	req.Inputs = bundle.InstallInputs(protocol.Signed{}) // Prepare replaces them, once it knows the targets.
	if opts.Noop {
		req.Inputs["noop"] = agents.Text("true")
	}
	return req
}

// A Pushed says which bundle a call pushed.
type Pushed struct {
	Serial uint64
	Digest string
	// Noop is true if the nodes only validated it.
	Noop bool
	// Current is true if nodes that the selection matches will fetch it when they connect.
	Current bool
}

// A push is what a plan that installs a bundle knows of that.
type push struct {
	store  transport.Broker
	signed protocol.Signed
	header protocol.BundleHeader
	noop   bool
	// released is true if an earlier push has made this bundle current for the same scope.
	released bool
}

// isPush reports whether the request installs a bundle that is then to be confirmed.
func (r *Request) isPush() bool {
	return r.bundle != nil || r.approved != nil && r.Agent == bundle.Agent && r.Action == bundle.Install
}

// pushScope lets one signature of the caller cover a push and all its confirmations.
func pushScope() transport.Scope {
	return transport.Scope{Actions: []string{bundle.Agent + " " + bundle.Install, bundle.Agent + " " + bundle.Confirm}}
}

// bundles returns the broker and the bundles that it keeps.
func (c *Client) bundles(ctx context.Context, q protocol.BundleListQuery) (transport.Broker, bundleList, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return nil, bundleList{}, err
	}
	answer, err := broker.Bundles(ctx, q)
	if err != nil {
		return nil, bundleList{}, err
	}
	list := bundleList{due: answer.Due}
	for _, k := range answer.Bundles {
		header, err := protocol.DecodeBundleHeader(k.Header.Payload)
		if err != nil {
			return nil, list, fmt.Errorf("the broker's list of bundles: %w", err)
		}
		list.kept = append(list.kept, keptBundle{k, header})
	}
	return broker, list, nil
}

// A bundleList is the broker's word. Its headers are not verified.
type bundleList struct {
	kept []keptBundle // In the order of the serials.
	due  map[string]uint64
}

type keptBundle struct {
	protocol.KeptBundle
	protocol.BundleHeader
}

func (l bundleList) find(serial uint64) (keptBundle, bool) {
	i := slices.IndexFunc(l.kept, func(k keptBundle) bool { return k.Serial == serial })
	if i < 0 {
		return keptBundle{}, false
	}
	return l.kept[i], true
}

// checkPush refuses a push that cannot work on any nodes. It returns the broker's bundles.
func (c *Client) checkPush(ctx context.Context, req *Request) (transport.Broker, bundleList, error) {
	switch {
	case req.Detach:
		return nil, bundleList{}, errors.New("a push cannot be detached, because the client must confirm each node")
	case req.Queue > 0:
		return nil, bundleList{}, errors.New("a push needs no queue: a down node fetches the bundle when it returns")
	}
	return c.bundles(ctx, protocol.BundleListQuery{})
}

// preparePush is [Session.Prepare] for a push.
func (s *Session) preparePush(ctx context.Context, req Request) (*Plan, error) {
	broker, list, err := s.client.checkPush(ctx, &req)
	if err != nil {
		return nil, err
	}
	p, err := s.prepare(ctx, req)
	if err != nil {
		return nil, err
	}
	p.push = &push{store: broker}
	p.push.noop, _ = config.ParseBool(strings.Trim(string(req.Inputs["noop"]), `"`)) // Without it, false.
	if lacking := p.matches.Lacking[""]; lacking > 0 {
		s.client.alert(fmt.Sprintf("left out: %d of the matching nodes cannot take a bundle: %s", lacking, noBundleAgent))
	}
	if req.bundle != nil {
		return p, p.signBundle(ctx, list)
	}
	p.push.signed, p.push.header, err = bundleHeaderOf(req.Inputs)
	k, _ := list.find(p.push.header.Serial)
	p.push.released = k.BundleID == p.push.header.BundleID && slices.ContainsFunc(k.Current, p.push.header.Scope().Equal)
	return p, err
}

const noBundleAgent = "no bundle agent is active there; it needs Muster 1.1 or later"

// bundleHeaderOf decodes the header in the inputs of an install. It verifies nothing.
func bundleHeaderOf(inputs agents.Inputs) (signed protocol.Signed, h protocol.BundleHeader, err error) {
	var header, signature string
	if json.Unmarshal(inputs["header"], &header) != nil || json.Unmarshal(inputs["signature"], &signature) != nil {
		return signed, h, errors.New("the call has no bundle's header and signature")
	}
	signed, err = bundle.SignedHeader(header, signature)
	if err == nil {
		h, err = protocol.DecodeBundleHeader(signed.Payload)
	}
	return signed, h, err
}

// signBundle makes the header for the plan's targets, and puts it in the inputs.
func (p *Plan) signBundle(ctx context.Context, list bundleList) (err error) {
	h := protocol.BundleHeader{
		Size: p.req.bundle.Size, Collective: p.query.Collective, Filter: p.req.Filter,
		Issued: protocol.At(time.Now()), Reason: p.req.Reason,
	}
	// The filter alone would select nodes that the operator has left out, and they would catch up.
	if p.req.Nodes != nil || p.req.Rollout.Limit.set {
		h.Filter.Identities = p.Targets
		if _, err := filter.Parse(h.Filter); err != nil {
			return fmt.Errorf("a bundle cannot name %d nodes; select them with a filter, or push to fewer", len(p.Targets))
		}
	}
	targets, err := declaredBundles(ctx, p.push.store, p.Targets)
	if err != nil {
		return err
	}
	h.BundleID, p.push.released = list.reusable(p.req.bundle.digest, h.Scope(), targets)
	if h.Serial == 0 {
		h.BundleID = protocol.BundleID{Serial: list.nextSerial(targets), Digest: p.req.bundle.digest}
	}
	if h.Serial > protocol.LastBundleSerial(time.Now()) {
		return fmt.Errorf("the next serial would be %d, which is too high; the broker may be lying", h.Serial)
	}
	for _, has := range targets {
		if has.Serial < h.Serial && has.Serial > h.Base.Serial {
			h.Base = has.BundleID
		}
	}
	p.push.header = h
	if p.push.signed, err = p.push.store.SignBundle(ctx, h); err != nil {
		return err
	}
	p.req.Inputs = maps.Clone(p.req.Inputs)
	maps.Copy(p.req.Inputs, bundle.InstallInputs(p.push.signed))
	return nil
}

// declaredBundles returns what the roster says of some nodes' bundles. It leaves out a node whose
// serial no push can have had.
func declaredBundles(
	ctx context.Context, broker transport.Broker, nodes []string,
) (map[string]protocol.BundleStatus, error) {
	found, err := broker.Nodes(ctx, protocol.Query{Names: nodes, Detail: true})
	declared := map[string]protocol.BundleStatus{}
	for _, e := range found.Nodes {
		if e.Detail == nil {
			continue
		}
		has := e.Detail.Bundle
		has.Highest = max(has.Highest, has.Serial)
		if has.Highest < protocol.LastBundleSerial(time.Now()) {
			declared[e.Identity] = has
		}
	}
	return declared, err
}

// nextSerial is above those of the targets too, because the broker may have lost its bundles.
func (l bundleList) nextSerial(targets map[string]protocol.BundleStatus) (serial uint64) {
	for _, k := range l.kept {
		serial = max(serial, min(k.Serial, protocol.MaxBundleSerial))
	}
	for _, has := range targets {
		serial = max(serial, has.Highest)
	}
	return serial + 1
}

// reusable returns this caller's kept bundle with a digest, if pushing it again under its serial has the
// effect that a new serial would. The targets that have it then change nothing. released is true
// if it is current for the scope already.
func (l bundleList) reusable(
	digest protocol.Digest, scope protocol.BundleScope, targets map[string]protocol.BundleStatus,
) (id protocol.BundleID, released bool) {
	for i, k := range slices.Backward(l.kept) {
		if k.Digest != digest {
			continue
		}
		if !k.Owned {
			break // Only its pusher can release it, and nodes may no longer trust that caller.
		}
		for _, has := range targets {
			if has.BundleID != k.BundleID && has.Highest >= k.Serial {
				return id, false
			}
		}
		if slices.ContainsFunc(k.Current, scope.Equal) {
			return k.BundleID, true
		}
		// A node that joins later takes the highest serial that is for it.
		if i == len(l.kept)-1 && len(k.Released) < protocol.MaxBundleScopes {
			return k.BundleID, false
		}
		break
	}
	return id, false
}

// stageBundle gives the broker the plan's bundle, if it has one, for nodes to fetch within keep.
// That of a proposal was staged when it was proposed.
func (p *Plan) stageBundle(ctx context.Context, keep time.Duration) error {
	if p.req.bundle == nil || p.req.DryRun {
		return nil
	}
	staged := protocol.StagedBundle{Header: p.push.signed, Content: p.req.bundle.packed, Keep: keep.Milliseconds()}
	return p.push.store.StageBundle(ctx, staged)
}

// endPush tells the broker that the push is over, and releases the bundle if it has succeeded.
func (p *Plan) endPush(ctx context.Context, s *Summary) {
	if p.push == nil || p.req.DryRun {
		return
	}
	id := p.push.header.BundleID
	s.Push = &Pushed{Serial: id.Serial, Digest: id.Digest.String(), Noop: p.push.noop, Current: p.push.released}
	if p.push.noop {
		return
	}
	p.awaitRoster(ctx, s)
	// A bundle that is current already is released again, because the earlier signature may have expired.
	if p.reachedAll(ctx, s) {
		err := p.release(ctx)
		if err == nil {
			s.Push.Current = true
			return
		}
		s.Stopped = fmt.Sprintf("the connected nodes have the bundle, but it could not be made current: %v", err)
	}
	// Also after Ctrl-C, because a rival push is refused until then. The broker stops waiting by itself.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rosterPatience)
	defer cancel()
	_ = p.push.store.EndBundlePush(ctx, protocol.BundlePushEnd{BundleID: id})
}

func (p *Plan) release(ctx context.Context) error {
	current, err := p.push.store.ReleaseBundle(ctx, p.push.signed)
	if err != nil {
		return err
	}
	if p.req.approved != nil {
		current.Proposal = &p.req.approved.Ref
	}
	return p.push.store.EndBundlePush(ctx, protocol.BundlePushEnd{BundleID: p.push.header.BundleID, Release: &current})
}

// reachedAll reports whether every connected target has the bundle, and at least one does.
func (p *Plan) reachedAll(ctx context.Context, s *Summary) bool {
	failed := slices.ContainsFunc(s.NotOK, func(r Result) bool { return r.Outcome != Down && !r.Unmatched })
	if failed || s.Stopped != "" || s.Counts[OK] == 0 {
		return false
	}
	if p.req.approved == nil {
		return true
	}
	// An earlier run of the proposal may have failed on nodes that this one leaves out.
	found, err := p.push.store.Nodes(ctx, protocol.Query{Names: p.req.approved.Nodes, Detail: true})
	return err == nil && !slices.ContainsFunc(found.Nodes, func(e protocol.Entry) bool {
		_, isTarget := slices.BinarySearch(p.Targets, e.Identity)
		return !isTarget && e.Instance != "" && e.Detail != nil && e.Detail.Bundle.BundleID != p.push.header.BundleID
	})
}

// rosterPatience is how long a push waits for one more of its nodes to register its bundle.
const rosterPatience = 5 * time.Second

// awaitRoster waits until the ok targets have registered the bundle. The next push, and a status,
// go by the roster.
func (p *Plan) awaitRoster(ctx context.Context, s *Summary) {
	waiting := slices.DeleteFunc(slices.Clone(p.Targets), func(target string) bool {
		_, notOK := slices.BinarySearchFunc(s.NotOK, target, func(r Result, name string) int {
			return strings.Compare(r.Sender, name)
		})
		return notOK
	})
	backoff, progress := retry.NewBackoff(10*time.Millisecond, 250*time.Millisecond), time.Now()
	for len(waiting) > 0 {
		declared, err := declaredBundles(ctx, p.push.store, waiting)
		before := len(waiting)
		waiting = slices.DeleteFunc(waiting, func(node string) bool {
			return declared[node].Serial >= p.push.header.Serial
		})
		if len(waiting) < before {
			progress = time.Now()
		}
		if err != nil || len(waiting) == 0 || time.Since(progress) > rosterPatience || !backoff.Wait(ctx) {
			return
		}
	}
}

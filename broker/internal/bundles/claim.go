package bundles

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

const (
	// pushTime is how long a push that has not ended counts as being under way. By then its first
	// nodes have been confirmed, so that a later push is made from it, or have undone it.
	pushTime = 3 * time.Minute
)

// checkSerial returns an error unless a bundle has its serial already, or can still claim it.
func checkSerial(all []*kept, id protocol.BundleID) error {
	if id.Serial > protocol.LastBundleSerial(time.Now()) {
		return fmt.Errorf("the serial %d is too high", id.Serial)
	}
	if len(all) == 0 || all[len(all)-1].Serial < id.Serial {
		return nil
	}
	winner := find(all, id.Serial)
	switch {
	case winner == nil:
		winner = all[len(all)-1]
	case winner.BundleID == id:
		return nil
	}
	return lostTo(winner)
}

func lostTo(winner *kept) error {
	return fmt.Errorf("another push came first: %v, by %s; look at mco bundle diff, and push again",
		winner.BundleID, winner.Signer)
}

// checkRivals returns an error if another push to a node began after h's pusher looked at the
// nodes, and is still under way. Otherwise each of the two could win on some nodes.
func (s *Service) checkRivals(all []*kept, h header, node string) error {
	for _, k := range all {
		unseen := k.Serial > h.Base.Serial && k.Serial < h.Serial
		if unseen && !k.Ended && time.Since(k.Claimed.Time()) < pushTime && s.selects(k.header, node) {
			return lostTo(k)
		}
	}
	return nil
}

// claim gives a staged bundle its serial, unless another has it, and keeps the bundle.
func (s *Service) claim(ctx context.Context, b stagedBundle, node string) error {
	s.claiming.Lock()
	defer s.claiming.Unlock()
	all := s.index.all()
	if find(all, b.Serial) != nil {
		return checkSerial(all, b.BundleID)
	}
	all, err := s.stored(ctx)
	if err != nil {
		return err
	}
	if err := checkSerial(all, b.BundleID); err != nil || find(all, b.Serial) != nil {
		return err
	}
	if err := s.checkRivals(all, b.header, node); err != nil {
		return err
	}
	packed, err := s.content(ctx, b.contentKey)
	if err != nil {
		return err
	}
	if _, err := s.contents.Put(ctx, contentKey(b.BundleID), packed); err != nil {
		return err
	}
	s.cache.Add(contentKey(b.BundleID), packed)
	err = s.write(ctx, b.Serial, record{Header: b.Header, Owner: b.Owner, Claimed: protocol.At(time.Now())}, 0)
	if errors.Is(err, store.ErrConflict) {
		// Another broker was first, for this bundle or for a rival.
		if all, err = s.stored(ctx); err != nil {
			return err
		}
		return checkSerial(all, b.BundleID)
	}
	if err == nil {
		s.Log.Info().Stringer("bundle", b.BundleID).Str("caller", b.Owner).Str("node", node).Msg("a push has begun")
	}
	return err
}

// write stores a record that is still at a revision.
func (s *Service) write(ctx context.Context, serial uint64, r record, revision uint64) error {
	revision, err := s.records.Update(ctx, recordKey(serial), r, revision)
	if err == nil {
		s.learn(store.Entry[record]{Key: recordKey(serial), Value: r, Revision: revision})
	}
	return err
}

func (s *Service) endPush(ctx context.Context, from protocol.Peer, end protocol.BundlePushEnd) (protocol.None, error) {
	for {
		err := s.tryEndPush(ctx, from, end)
		if !errors.Is(err, store.ErrConflict) {
			return protocol.None{}, err
		}
	}
}

func (s *Service) tryEndPush(ctx context.Context, from protocol.Peer, end protocol.BundlePushEnd) error {
	e, err := s.records.Get(ctx, recordKey(end.Serial))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	k, parseErr := parseRecord(e)
	switch {
	case err != nil || parseErr != nil || k.BundleID != end.BundleID:
		return notFound(fmt.Sprintf("no node has fetched %v", end.BundleID))
	case k.Owner != from.Name:
		return &protocol.Refusal{Code: protocol.CodeForbidden, Message: fmt.Sprintf("%s pushed %v", k.Signer, k.BundleID)}
	}
	r := k.record
	r.Ended = true
	if end.Release != nil {
		release := *end.Release
		release.Rejections, err = s.checkProposal(ctx, release.Proposal)
		if err != nil {
			return err
		}
		if r.Releases, err = k.withRelease(release); err != nil {
			return err
		}
	}
	return s.write(ctx, k.Serial, r, k.revision)
}

// checkProposal refuses a release whose proposal has ended, and returns the rejections of one that is
// open. A node may catch up long after the proposal has been deleted, so it cannot ask for either.
func (s *Service) checkProposal(ctx context.Context, ref *protocol.ProposalRef) (rejections [][]byte, err error) {
	if ref == nil {
		return nil, nil
	}
	p, err := protocol.DecodeProposalHead(ref.Head)
	if err != nil {
		return nil, err
	}
	return s.CheckProposal(ctx, p.ID())
}

// withRelease returns the bundle's releases with one more, which replaces any of the same scope.
func (k *kept) withRelease(release protocol.CurrentBundle) ([]protocol.CurrentBundle, error) {
	h, err := parseHeader(release.Header)
	if err != nil {
		return nil, err
	}
	if h.BundleID != k.BundleID {
		return nil, errors.New("the release is for another bundle")
	}
	releases := slices.Clone(k.Releases)
	i := slices.IndexFunc(k.released, func(earlier header) bool { return earlier.Scope().Equal(h.Scope()) })
	switch {
	case i >= 0:
		releases[i] = release
		return releases, nil
	case len(releases) >= protocol.MaxBundleScopes:
		return nil, fmt.Errorf("%v is current for %d filters already, which is the limit", k.BundleID, len(releases))
	}
	return append(releases, release), nil
}

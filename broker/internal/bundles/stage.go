package bundles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

const (
	// minStagedTime is how long a staged bundle stays at least, so that a retry finds it.
	minStagedTime = time.Hour
	// stagedPerCaller bounds the weight of one caller's staged bundles. Past it, those of that
	// caller that expire first are dropped.
	stagedPerCaller = 64 << 20
	// stagedByStrangers bounds the weight of all bundles that were staged by callers who have no
	// kept bundle, and who cannot read all. Other callers are not held to it.
	stagedByStrangers = 512 << 20
	// minStagedWeight is what a small bundle counts for, so that their number is bounded too.
	minStagedWeight = 2 << 20
)

// A staging is a staged bundle as it is stored. Its content is under [stagedKey].
type staging struct {
	Header  protocol.Signed `json:"header"`
	Owner   string          `json:"owner"`
	Weight  int64           `json:"weight"`
	Expires protocol.Millis `json:"expires"`
}

// stagedKey takes the digest of a header's payload, in hexadecimal.
func stagedKey(headerDigest string) string { return "staged." + headerDigest }

func (s *Service) stage(ctx context.Context, from protocol.Peer, b protocol.StagedBundle) (none protocol.None, _ error) {
	h, err := parseHeader(b.Header)
	if err != nil {
		return none, err
	}
	if int64(len(b.Content)) != h.Size || protocol.Sum(b.Content) != h.Digest {
		return none, errors.New("the bundle's content does not match its header")
	}
	all, err := s.stored(ctx)
	if err != nil {
		return none, err
	}
	if err := checkSerial(all, h.BundleID); err != nil {
		return none, err
	}
	keep := time.Duration(min(max(b.Keep, 0), protocol.MaxProposalLife.Milliseconds())) * time.Millisecond
	key := protocol.Sum(b.Header.Payload).String()
	added := staging{
		Header: b.Header, Owner: from.Name, Expires: protocol.At(time.Now().Add(keep + minStagedTime)),
		Weight: max(h.Size+int64(len(b.Header.Payload)+len(b.Header.Credential)+len(b.Header.Value)), minStagedWeight),
	}

	s.staging.Lock()
	defer s.staging.Unlock()
	staged, err := s.stagings.List(ctx, "*")
	if err != nil {
		return none, err
	}
	if _, exists := staged[key]; exists {
		return none, nil // The first to stage a header stays its owner.
	}
	if err := s.makeRoom(ctx, staged, added, all); err != nil {
		return none, err
	}
	if _, err := s.contents.Put(ctx, stagedKey(key), b.Content); err != nil {
		return none, err
	}
	s.cache.Add(stagedKey(key), b.Content)
	_, err = s.stagings.Create(ctx, key, added)
	return none, ignoreRaces(err)
}

// makeRoom drops the owner's own staged bundles until the added one fits.
func (s *Service) makeRoom(ctx context.Context, staged map[string]store.Entry[staging], added staging, all []*kept) error {
	isStranger := func(caller string) bool {
		return !s.ReadsAll(caller) && !slices.ContainsFunc(all, func(k *kept) bool { return k.Owner == caller })
	}
	lastFirst := func(a, b store.Entry[staging]) int { return cmp.Compare(b.Value.Expires, a.Value.Expires) }
	own, strangers := added.Weight, added.Weight
	for _, e := range slices.SortedFunc(maps.Values(staged), lastFirst) {
		if e.Value.Owner == added.Owner {
			if own+e.Value.Weight > stagedPerCaller {
				if err := s.unstage(ctx, e); err != nil {
					return err
				}
				continue
			}
			own += e.Value.Weight
		}
		if isStranger(e.Value.Owner) {
			strangers += e.Value.Weight
		}
	}
	if strangers > stagedByStrangers && isStranger(added.Owner) {
		return fmt.Errorf("the broker holds %d MiB of bundles from callers who have never pushed one, "+
			"and takes no more from such callers; an administrator can still push", stagedByStrangers>>20)
	}
	return nil
}

func (s *Service) unstage(ctx context.Context, e store.Entry[staging]) error {
	if err := s.stagings.DeleteAt(ctx, e.Key, e.Revision); err != nil {
		return ignoreRaces(err)
	}
	return s.contents.Delete(ctx, stagedKey(e.Key))
}

// A stagedBundle is a parsed staging.
type stagedBundle struct {
	staging
	header
	contentKey string
}

// findStaged returns the bundle that was staged under a header. It must be the one with this id.
func (s *Service) findStaged(
	ctx context.Context, headerDigest protocol.Digest, id protocol.BundleID,
) (stagedBundle, error) {
	e, err := s.stagings.GetFixed(ctx, headerDigest.String())
	if err != nil {
		return stagedBundle{}, err
	}
	h, err := parseHeader(e.Value.Header)
	if err == nil && h.BundleID != id {
		err = store.ErrNotFound
	}
	return stagedBundle{e.Value, h, stagedKey(e.Key)}, err
}

// ignoreRaces returns nil for the errors that mean that another broker changed a key first.
func ignoreRaces(err error) error {
	if errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

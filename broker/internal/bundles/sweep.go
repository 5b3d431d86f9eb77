package bundles

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.org/muster/internal/wire/protocol"
)

const (
	// maxKeptWeight bounds the weight of all kept bundles. A small one counts for minKeptWeight, so
	// there are at most 256.
	maxKeptWeight = 1 << 30
	minKeptWeight = 4 << 20
	// orphanTime is how long content may wait for the record that is written after it.
	orphanTime = 10 * time.Minute
)

// Sweep deletes the staged bundles that have expired by now, the kept bundles past the limit, and
// content that nothing refers to. One broker of a cluster calls it, from one goroutine.
func (s *Service) Sweep(ctx context.Context, now time.Time) error {
	staged, err := s.stagings.List(ctx, "*")
	if err != nil {
		return err
	}
	all, err := s.stored(ctx)
	if err != nil {
		return err
	}
	needed := map[string]bool{}
	for _, e := range staged {
		needed[stagedKey(e.Key)] = true
		if now.After(e.Value.Expires.Time()) {
			err = errors.Join(err, s.unstage(ctx, e))
		}
	}
	for _, k := range all {
		needed[contentKey(k.BundleID)] = true
	}
	for _, k := range surplus(all, s.Roster.BundlesInUse()) {
		err = errors.Join(err, s.drop(ctx, k))
	}
	return errors.Join(err, s.dropOrphans(ctx, needed, now))
}

func (s *Service) drop(ctx context.Context, k *kept) error {
	if err := s.records.DeleteAt(ctx, recordKey(k.Serial), k.revision); err != nil {
		return ignoreRaces(err)
	}
	return s.contents.Delete(ctx, contentKey(k.BundleID))
}

// dropOrphans deletes the content that a crash or a lost race has left without a record.
func (s *Service) dropOrphans(ctx context.Context, needed map[string]bool, now time.Time) error {
	keys, err := s.contents.Keys(ctx, ">")
	for _, key := range keys {
		if needed[key] {
			continue
		}
		e, readErr := s.contents.Get(ctx, key)
		if readErr == nil && now.Sub(e.Written) > orphanTime {
			readErr = s.contents.DeleteAt(ctx, key, e.Revision)
		}
		err = errors.Join(err, ignoreRaces(readErr))
	}
	return err
}

func (k *kept) weight() int64 {
	return max(k.Size+k.recordSize, minKeptWeight)
}

// surplus returns the bundles to drop. Each is taken from the caller who has the most, so that one
// who may push to a few nodes cannot displace the history of the rest. Of that caller's bundles,
// the oldest of those that matter least goes first. The highest serial always stays.
func surplus(all []*kept, inUse map[protocol.BundleID]bool) (dropped []*kept) {
	var total int64
	weights, byOwner := map[string]int64{}, map[string][]*kept{}
	for i, k := range all {
		total += k.weight()
		if i < len(all)-1 {
			weights[k.Owner] += k.weight()
			byOwner[k.Owner] = append(byOwner[k.Owner], k)
		}
	}
	if total <= maxKeptWeight {
		return nil
	}
	current := currentScopes(all)
	worth := func(k *kept) (n int) {
		for _, holds := range []bool{len(k.Releases) > 0, len(current[k.Serial]) > 0, inUse[k.BundleID]} {
			if holds {
				n++
			}
		}
		return n
	}
	for _, own := range byOwner {
		slices.SortStableFunc(own, func(a, b *kept) int { return worth(a) - worth(b) })
	}
	for total > maxKeptWeight {
		var heaviest string
		for owner, weight := range weights {
			if weight > weights[heaviest] {
				heaviest = owner
			}
		}
		k := byOwner[heaviest][0]
		byOwner[heaviest] = byOwner[heaviest][1:]
		weights[heaviest] -= k.weight()
		total -= k.weight()
		dropped = append(dropped, k)
	}
	return dropped
}

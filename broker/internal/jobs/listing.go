package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/internal/wire/protocol"
)

// An indexEntry is the information in the key of a job's header. It lets jobs be
// listed without reading their values.
type indexEntry struct {
	id, owner string
	started   protocol.Millis
}

func (l indexEntry) key() string {
	return l.id + ".open." + protocol.Token(l.owner) + "." + strconv.FormatInt(int64(l.started), 10)
}

// list returns the jobs of one owner, or of "*" for all, oldest first.
func (s *Service) list(ctx context.Context, owner string) ([]indexEntry, error) {
	keys, err := s.log.Keys(ctx, "*.open."+protocol.Token(owner)+".*")
	if err != nil {
		return nil, err
	}
	all := make([]indexEntry, 0, len(keys))
	for _, key := range keys {
		parts := strings.Split(key, ".")
		started, err := strconv.ParseInt(parts[3], 10, 64)
		if err != nil {
			return nil, errors.New("the job store has a damaged key: " + key)
		}
		all = append(all, indexEntry{parts[0], protocol.Name(parts[2]), protocol.Millis(started)})
	}
	slices.SortFunc(all,
		func(a, b indexEntry) int { return cmp.Or(cmp.Compare(a.started, b.started), cmp.Compare(a.id, b.id)) })
	// A job that was opened on two brokers at once has two headers.
	seen := make(map[string]bool, len(all))
	return slices.DeleteFunc(all, func(l indexEntry) bool {
		twice := seen[l.id]
		seen[l.id] = true
		return twice
	}), nil
}

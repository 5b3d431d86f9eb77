package history

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// A share is one owner's part of a block. Its weight is roughly the bytes before compression.
type share struct {
	Owner  string `json:"o"`
	Weight int64  `json:"w"`
}

func sharesOf(b *block) (shares []share) {
	const entryOverhead = 256
	weights := map[string]int64{}
	for _, top := range b.Entries {
		for _, e := range top.withSteps() {
			weight := entryOverhead + len(e.Request)
			for _, g := range e.Groups {
				weight += len(g.Reason) + 4*len(g.Spans)
			}
			weights[top.Owner] += int64(weight)
		}
	}
	for _, owner := range slices.Sorted(maps.Keys(weights)) {
		shares = append(shares, share{owner, weights[owner]})
	}
	return shares
}

func (s *summary) storedSize() int64 { return int64(s.Size + s.ownSize) }

// A holding is what one owner has of one class.
type holding struct {
	owner  string
	size   int64
	blocks []*summary // Oldest first.
	sizes  []int64    // The owner's bytes in each of those.
}

// holdingsOf divides the blocks of a class, which are oldest first, among their owners.
func holdingsOf(summaries []*summary, class Class) []*holding {
	holdings := map[string]*holding{}
	for _, s := range summaries {
		if s.Class != class {
			continue
		}
		shares := s.Shares
		if len(shares) == 0 {
			shares = []share{{Weight: 1}}
		}
		var total int64
		for _, part := range shares {
			total += part.Weight
		}
		for _, part := range shares {
			if holdings[part.Owner] == nil {
				holdings[part.Owner] = &holding{owner: part.Owner}
			}
			h, size := holdings[part.Owner], s.storedSize()*part.Weight/max(total, 1)+1
			h.size, h.blocks, h.sizes = h.size+size, append(h.blocks, s), append(h.sizes, size)
		}
	}
	return slices.Collect(maps.Values(holdings))
}

// planCuts returns the owners whose entries must leave each block, so that all fit in maxSize. The lowest
// class goes first. Within a class, whoever holds the most loses their oldest entries, so one caller's
// flood of calls does not push out another's.
func planCuts(summaries []*summary, maxSize int64) map[*summary][]string {
	excess := -maxSize
	for _, s := range summaries {
		excess += s.storedSize()
	}
	cuts := map[*summary][]string{}
	summaries = slices.Clone(summaries)
	slices.SortFunc(summaries, func(a, b *summary) int { return cmp.Compare(a.Latest, b.Latest) })
	for class := ReadOnlyPolls; class <= ChangingCalls && excess > 0; class++ {
		for holdings := holdingsOf(summaries, class); len(holdings) > 0 && excess > 0; {
			h := slices.MaxFunc(holdings, func(a, b *holding) int {
				return cmp.Or(cmp.Compare(a.size, b.size), strings.Compare(a.owner, b.owner))
			})
			if len(h.blocks) == 0 {
				break
			}
			cuts[h.blocks[0]] = append(cuts[h.blocks[0]], h.owner)
			excess -= h.sizes[0]
			h.size, h.blocks, h.sizes = h.size-h.sizes[0], h.blocks[1:], h.sizes[1:]
		}
	}
	return cuts
}

package roster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.org/muster/filter"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/wire/protocol"
)

// maxUnknownNames limits how many names of one query are searched for a near miss.
const maxUnknownNames = 5

// explain says in sel why no node was selected, and what looks misspelt. It looks at no
// node if the query selected some, negates nothing, and has no unknown name.
func (s *search) explain(ctx context.Context, sel *protocol.RosterAnswer, all []*node) {
	isEmpty := len(sel.Nodes) == 0 && len(sel.Lacking) == 0
	unknown := s.unknownNames(all)
	if !s.loaded || !isEmpty && len(unknown) == 0 && !s.whole.Negates() {
		return
	}
	members := s.members(all)
	sel.Typos = s.whole.Typos(ctx, members)
	for _, name := range unknown {
		if typo := filter.NameTypo(name, members); typo != "" {
			sel.Typos = append(sel.Typos, typo)
		}
	}
	if isEmpty {
		sel.Explanation = s.whyEmpty(ctx, members, all)
	}
}

// unknownNames returns the first few plain names in the query that the roster lacks.
func (s *search) unknownNames(all []*node) (unknown []string) {
	for _, names := range [][]string{s.Filter.Identities, s.Names} {
		for _, name := range names {
			name = strings.TrimSpace(name)
			if len(unknown) == maxUnknownNames {
				return unknown
			}
			if !strings.HasPrefix(name, "/") && findNode(all, name) == nil {
				unknown = append(unknown, name)
			}
		}
	}
	return unknown
}

// members returns the registered nodes of the query's collective.
func (s *search) members(all []*node) []*filter.Node {
	members := make([]*filter.Node, 0, len(all))
	for _, n := range all {
		if reg := n.reg.Load(); reg != nil && s.inCollective(reg) {
			members = append(members, &reg.subject)
		}
	}
	return members
}

func (s *search) whyEmpty(ctx context.Context, members []*filter.Node, all []*node) string {
	if len(all) == 0 {
		return "no node has registered"
	}
	if len(members) == 0 {
		search := suggest.NewSearch(s.Collective)
		for _, n := range all {
			if reg := n.reg.Load(); reg != nil {
				for _, name := range reg.Registration.Collectives {
					search.Offer(name, name)
				}
			}
		}
		if search.Best() != "" {
			return fmt.Sprintf("the collective has no nodes; did you mean %q?", search.Best())
		}
		return "the collective has no nodes"
	}
	if len(s.Names) > 0 {
		listed := slices.Sorted(slices.Values(s.Names))
		members = slices.DeleteFunc(members, func(n *filter.Node) bool {
			_, isListed := slices.BinarySearch(listed, n.Identity)
			return !isListed
		})
	}
	return s.whole.Explain(ctx, members)
}

// markMisordering marks the selected nodes that could get the filter wrong, because they
// lack [protocol.VersionOrder]. The entries are in the order of matches.
func (s *search) markMisordering(entries []protocol.Entry, matches []match) {
	for i, m := range matches {
		if m.reg != nil && !slices.Contains(m.reg.Registration.Features, protocol.VersionOrder) {
			entries[i].Misorders = s.whole.NeedsVersionOrder(&m.reg.subject)
		}
	}
}

package roster

import (
	"fmt"
	"slices"

	"example.org/muster/internal/wire/protocol"
)

// checkLooseSyntax refuses a filter that one of the matching nodes cannot evaluate, because it lacks
// [protocol.LooseFilters]. Such a node would otherwise be left out with no sign of a fault.
func (s *search) checkLooseSyntax(matches []match) error {
	for _, m := range matches {
		if m.reg == nil || slices.Contains(m.reg.Registration.Features, protocol.LooseFilters) {
			continue
		}
		if s.whole.NeedsLooseSyntax(m.reg.Registration.Functions) {
			return fmt.Errorf("%s cannot read this filter until it is upgraded; write each data function's name "+
				"as mco inventory does, and enclose a quote in the other kind of quote", m.reg.subject.Identity)
		}
	}
	return nil
}

package policies

import "strings"

// DecideAtBest is Decide for a caller who gives a reason, and has the approval of everyone else
// whom a rule's group lists. So it says whether the caller can get the request allowed at all.
func (s *Store) DecideAtBest(req Request) Decision {
	req.isAtBest = true
	decision := s.Decide(req)
	if decision.Needs.Approvals > 0 {
		decision.Reason += "; the group is too small for that"
	}
	return decision
}

// countOthers returns how many members a group lists besides the caller. It cannot tell that a
// name and a key are those of one person.
func countOthers(caller Signer, group map[string]bool) (count int) {
	for member := range group {
		if !strings.EqualFold(member, caller.ID) && member != keyPrefix+caller.Key {
			count++
		}
	}
	return count
}

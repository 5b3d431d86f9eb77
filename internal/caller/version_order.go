package caller

import (
	"slices"

	"example.org/muster/filter"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// failMisordering gives the outcome "failed" to each connected node that would have to
// evaluate the filter, and could get the order of a version wrong. Such a node would
// otherwise be left out, or be selected, with no sign of a fault.
func failMisordering(q transport.Query, found protocol.RosterAnswer) transport.Matches {
	matches := transport.Matches{RosterAnswer: found}
	matches.Nodes = slices.DeleteFunc(found.Nodes, func(e protocol.Entry) bool {
		// Without a call, the roster's own answer is enough.
		if !e.Misorders || e.Instance == "" || !e.Undecided && !q.ForCall {
			return false
		}
		err := found.CapabilitiesOf(e).Require([]protocol.Feature{protocol.VersionOrder})
		if err != nil {
			failure := transport.Unanswered(e.Identity, protocol.Failed, "not sent: "+err.Error())
			matches.Unsure = append(matches.Unsure, failure)
		}
		return err != nil
	})
	return matches
}

// warnOfMisordering warns if a broker that orders some versions as text has answered a
// filter that orders versions.
func (s *session) warnOfMisordering(q transport.Query, found protocol.RosterAnswer) {
	if found.OrdersVersions {
		return
	}
	if f, err := filter.Parse(q.Filter); err == nil && f.OrdersVersions() {
		s.warn("this broker orders a version with a release, letters or an epoch as text, " +
			"so the filter may select the wrong nodes; upgrade the brokers")
	}
}

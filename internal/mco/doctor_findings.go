package mco

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/doctor"
	"example.org/muster/internal/wire/protocol"
)

// nodeFindings groups what nodes report about themselves, so that a fault which the whole
// fleet shares is one finding.
type nodeFindings struct {
	// nodes holds the nodes that gave each detail of each kind.
	nodes map[protocol.FindingKind]map[string][]string
	// unable lists the nodes whose release cannot report findings.
	unable []string
}

func (f *nodeFindings) add(node string, findings []protocol.Finding) {
	if findings == nil {
		f.unable = append(f.unable, node)
	}
	if f.nodes == nil {
		f.nodes = map[protocol.FindingKind]map[string][]string{}
	}
	for _, finding := range findings[:min(len(findings), protocol.MaxFindings)] {
		kind := finding.Kind
		if _, known := meaningOf(kind); !known {
			kind = ""
		}
		if f.nodes[kind] == nil {
			f.nodes[kind] = map[string][]string{}
		}
		detail := printable.Line(fmt.Sprintf("%.500s", finding.Detail))
		f.nodes[kind][detail] = append(f.nodes[kind][detail], node)
	}
}

// A findingMeaning says how a kind of finding is reported.
type findingMeaning struct {
	isProblem    bool
	summary, fix string
}

func meaningOf(kind protocol.FindingKind) (meaning findingMeaning, known bool) {
	switch kind {
	case protocol.BrokenPolicy:
		return findingMeaning{true, "a policy is broken", "correct it; until then the file denies every request"}, true
	case protocol.RefusedReload:
		return findingMeaning{true, "the last reload was refused",
			"run mcod --check there, then reload or restart; until then the old configuration is in force"}, true
	case protocol.BrokenFacts:
		return findingMeaning{true, "a source of facts is broken",
			"run mcod doctor there; until it is corrected, filters see old facts, or none"}, true
	case protocol.AwaitingRestart:
		return findingMeaning{false, "changed settings wait for a restart", "restart mcod there"}, true
	case protocol.OpenPolicy:
		return findingMeaning{false, "verified callers may run actions that no policy allows",
			"write policies, then remove the setting"}, true
	}
	return findingMeaning{false, "there is a finding that this mco does not know", "run mcod doctor there"}, false
}

// report adds the commonest details of each kind, and then one finding for the rest.
func (f *nodeFindings) report(report *doctor.Report) {
	const check, maxDetails = "nodes", 10
	names := func(nodes []string) string { return someOf(slices.Compact(slices.Sorted(slices.Values(nodes)))) }
	for _, kind := range slices.Sorted(maps.Keys(f.nodes)) {
		meaning, _ := meaningOf(kind)
		add, nodes := report.Warn, f.nodes[kind]
		if meaning.isProblem {
			add = report.Fail
		}
		details := slices.SortedFunc(maps.Keys(nodes), func(a, b string) int {
			return cmp.Or(len(nodes[b])-len(nodes[a]), cmp.Compare(a, b))
		})
		var rest []string
		for i, detail := range details {
			if i >= maxDetails || detail == "" {
				rest = append(rest, nodes[detail]...)
				continue
			}
			add(check, fmt.Sprintf("on %s, %s: %s", names(nodes[detail]), meaning.summary, detail), meaning.fix)
		}
		if len(rest) > 0 {
			add(check, fmt.Sprintf("on %s, %s", names(rest), meaning.summary), meaning.fix)
		}
	}
	if len(f.unable) > 0 {
		report.Warn(check, "too old to report on their policies and reloads: "+names(f.unable),
			"upgrade them, or run mcod doctor on them")
	}
}

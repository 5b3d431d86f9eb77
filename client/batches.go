package client

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"

	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
)

// planBatches applies the limit, and splits the connected targets into batches.
func (p *Plan) planBatches() {
	r := p.req.Rollout
	if r.Limit.set {
		var random *rand.Rand
		if r.LimitSeed != nil {
			random = rand.New(rand.NewPCG(uint64(*r.LimitSeed), 0))
		} else if config.LimitMethod.Get(p.session.client.cfg) == "random" {
			random = rand.New(rand.NewPCG(rand.Uint64(), 0))
		}
		keep := max(1, r.Limit.Floor(len(p.matches.Nodes)+len(p.matches.Unsure)))
		p.matches.Nodes = limit(p.matches.Nodes, keep, random)
		p.matches.Unsure = p.matches.Unsure[:min(len(p.matches.Unsure), keep-len(p.matches.Nodes))]
	}

	var live []protocol.Entry
	for _, e := range p.matches.Nodes {
		p.Targets = append(p.Targets, e.Identity)
		if e.Unknown {
			p.Unknown = append(p.Unknown, e.Identity)
		}
		if e.Instance == "" {
			p.Down = append(p.Down, e.Identity)
		} else {
			live = append(live, e)
		}
	}
	for _, r := range p.matches.Unsure {
		p.Targets = append(p.Targets, r.Identity)
	}
	slices.Sort(p.Targets)
	p.Batches = batches(live, r)
}

// limit keeps n of the sorted entries, connected ones first.
func limit(entries []protocol.Entry, n int, random *rand.Rand) []protocol.Entry {
	if random != nil {
		random.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	}
	rank := func(e protocol.Entry) int {
		if e.Instance == "" {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(entries, func(a, b protocol.Entry) int { return rank(a) - rank(b) })
	entries = entries[:min(n, len(entries))]
	slices.SortFunc(entries, func(a, b protocol.Entry) int { return strings.Compare(a.Identity, b.Identity) })
	return entries
}

// batches splits the sorted, connected targets. No batch mixes two groups, not even a
// batch of canaries, because BatchBy promises that only one group is affected at a time.
func batches(live []protocol.Entry, r Rollout) (all [][]string) {
	slices.SortStableFunc(live, func(a, b protocol.Entry) int { return cmp.Compare(a.Group, b.Group) })
	size := cmp.Or(r.Batch.Ceil(len(live)), len(live))
	for canaries := r.Canary; len(live) > 0; {
		room := size
		if canaries > 0 {
			room = min(size, canaries)
		}
		var batch []string
		for _, e := range live[:min(room, len(live))] {
			if e.Group != live[0].Group {
				break
			}
			batch = append(batch, e.Identity)
		}
		all = append(all, batch)
		live = live[len(batch):]
		canaries -= len(batch)
	}
	return all
}

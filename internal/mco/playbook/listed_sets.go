package playbook

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.org/muster/facts"
)

// listSets selects the node sets that references name. These lists are apart from the steps'
// targets. Nothing that narrows a run applies to them, and only a set's own online key leaves out
// the nodes that are down, so that a file made from a set always names all of it.
func (r *run) listSets(ctx context.Context, b *Playbook, c *checker) {
	r.members = map[*selection]facts.Value{}
	for _, name := range slices.Sorted(maps.Keys(b.sets)) {
		set := b.sets[name]
		if !set.listed {
			continue
		}
		members, err := r.listSetAgain(ctx, name, set)
		if err != nil {
			c.fail(set.line, "the node set %s: %v", name, err)
		}
		r.members[set] = textList(members)
	}
}

func (r *run) listSet(ctx context.Context, set *selection) (members []string, err error) {
	q, err := set.query(r.inputs.resolve)
	if err != nil {
		return nil, err
	}
	if q.Nodes == nil || len(q.Nodes) > 0 {
		whole := r.inFleet(q)
		whole.Online = new(set.online != nil && *set.online)
		whole.Broadcast = false // A node that is down answers no broadcast.
		found, err := r.session.Find(ctx, whole)
		if err != nil {
			return nil, err
		}
		if len(found.Unsure) > 0 {
			return nil, fmt.Errorf("%s did not say whether it matches: %s", found.Unsure[0].Sender, found.Unsure[0].Message)
		}
		if len(found.Undecided) > 0 {
			return nil, fmt.Errorf("%s is %s; add online: true to leave such nodes out", found.Undecided[0], undecidedReason)
		}
		members = slices.Concat(found.Nodes, found.Down)
	}
	if len(members) == 0 && !set.optional {
		return nil, errors.New("no node matched; add optional: true if that can be right")
	}
	slices.Sort(members)
	return members, nil
}

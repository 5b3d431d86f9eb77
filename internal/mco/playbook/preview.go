package playbook

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/client"
)

// A NamedInput is one of a playbook's inputs.
type NamedInput struct {
	Name string
	agents.Input
}

// Inputs returns the playbook's inputs in the order of the file. An input is also sensitive if a step
// passes it to a sensitive input of an action, which only the fleet's schemas can tell. The error is
// that of [Playbook.Check].
func (b *Playbook) Inputs(ctx context.Context, fleet *client.Client) ([]NamedInput, error) {
	_, settings, err := b.prepare(ctx, fleet, Options{}, false)
	if err != nil {
		return nil, err
	}
	sensitive := b.sensitiveInputs(settings)
	var all []NamedInput
	for _, name := range slices.Sorted(maps.Keys(b.inputs)) {
		in := b.inputs[name].Input
		in.Sensitive = slices.Contains(sensitive, name)
		all = append(all, NamedInput{name, in})
	}
	slices.SortStableFunc(all, func(x, y NamedInput) int {
		return cmp.Compare(b.inputs[x.Name].line, b.inputs[y.Name].line)
	})
	return all, nil
}

// A Preview says where a run would go if it started now.
type Preview struct {
	Steps []PreviewStep
	// Nodes holds the nodes of every step whose nodes are known, sorted.
	Nodes []string
	// Only keeps a run to the previewed nodes, so that one that begins to match later takes no step.
	// If the nodes of some step are not known, it is the narrowing that was previewed.
	Only Narrowing
	// MayWiden is set if some step selects its nodes when it starts, and Only does not keep it to Nodes.
	MayWiden bool
}

// A PreviewStep is a step and the nodes that it may have. Results, conditions and limits can leave
// some of them out.
type PreviewStep struct {
	Start
	Nodes []string
	// Known is false if the step selects its nodes by something that exists only during the run.
	Known bool
	// Always is set for a clean-up step, and Rescue for one that runs only after a failure.
	Always, Rescue bool
}

// Preview checks the playbook and selects the nodes of its steps. It runs no step.
func (b *Playbook) Preview(ctx context.Context, fleet *client.Client, o Options) (Preview, error) {
	top, err := b.newRun(ctx, fleet, o)
	if err != nil {
		return Preview{}, err
	}
	if err := top.selectNodes(ctx, b); err != nil {
		return Preview{}, err
	}
	p := newProposer(top, b)
	narrowed, err := p.findNodes(ctx)
	if err != nil {
		return Preview{}, err
	}
	fleet.WarnOfLeftOut("preview", p.leftOut)
	preview := Preview{Nodes: p.all, Only: o.Only}
	if len(narrowed) > 0 {
		preview.Only = Narrowing{Filter: o.Only.Filter, Nodes: narrowed}
	}
	for _, s := range b.steps {
		nodes, known := p.nodes[s]
		_, isNamedSet := p.sets[s.nodes]
		selectsLater := s.nodes != nil && s.nodes.from == nil && !isNamedSet
		isKept := s.isNarrowed() && len(narrowed) > 0
		preview.MayWiden = preview.MayWiden || !known || selectsLater && !isKept
		preview.Steps = append(preview.Steps, PreviewStep{
			Start: s.outline(), Nodes: nodes, Known: known, Always: s.cleanup, Rescue: s.rescues,
		})
	}
	return preview, nil
}

// StepNames returns the name of each step by its key, which is what a run's record and jobs hold.
func (b *Playbook) StepNames() map[string]string {
	names := map[string]string{}
	for _, s := range b.steps {
		names[s.key] = s.name
	}
	return names
}

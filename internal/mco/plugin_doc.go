package mco

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/table"
)

type pluginDocOptions struct {
	targets *selectFlags
	json    bool
}

func newPluginDocCommand(a *app) *cobra.Command {
	var opts pluginDocOptions
	cmd := &cobra.Command{
		Use:               "doc [AGENT [ACTION]]",
		Aliases:           []string{"info"},
		Short:             "List the fleet's agents, or describe one",
		Example:           "  mco plugin doc\n  mco plugin doc service restart",
		Args:              takes(0, 2),
		ValidArgsFunction: a.completeCall,
		RunE:              runWith(a, &opts, runPluginDoc),
	}
	addJSONFlag(cmd, &opts.json)
	opts.targets = addSelectFlags(cmd)
	return cmd
}

func runPluginDoc(ctx context.Context, a *app, opts pluginDocOptions, args []string) error {
	sel, err := a.selection(ctx, opts.targets)
	if err != nil {
		return err
	}
	schemas, err := a.schemas(ctx, sel, "")
	if err == nil && len(args) > 0 {
		schemas, err = filterSchemas(schemas, strings.TrimPrefix(args[0], "agent/"), strings.Join(args[1:], ""))
	}
	switch {
	case err != nil:
		return err
	case len(schemas) == 0:
		return fmt.Errorf("%w, and agents are described by the nodes that have them", client.ErrNoTargets)
	case opts.json:
		return a.printJSON(schemas)
	case len(args) == 0:
		return a.paragraph(a.agentList(schemas))
	case len(schemas) > 1:
		a.warn(fmt.Sprintf("the nodes have %d different descriptions of %s; a filter chooses among them",
			len(schemas), args[0]))
	}
	for _, schema := range schemas {
		if err := a.paragraph(a.agentText(schema)); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) schemas(ctx context.Context, sel client.Selection, agent string) ([]agents.Schema, error) {
	c, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return c.Schemas(ctx, sel, agent)
}

// filterSchemas keeps the schemas of one agent and, unless action is empty, only that action of each.
func filterSchemas(schemas []agents.Schema, agent, action string) (kept []agents.Schema, err error) {
	var names []string
	for _, s := range schemas {
		names = append(names, s.Metadata.Name)
		if s.Metadata.Name != agent {
			continue
		}
		if action != "" {
			var one agents.Action
			one, err = s.Action(action)
			if err != nil {
				continue
			}
			s.Actions = []agents.Action{one}
		}
		kept = append(kept, s)
	}
	if len(kept) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("no node has the agent %q%s", agent, suggest.Hint(agent, names)))
	}
	return kept, nil
}

func (a *app) agentList(schemas []agents.Schema) string {
	rows := [][]string{{"AGENT", "VERSION", "DESCRIPTION"}}
	for _, s := range schemas {
		rows = append(rows, []string{s.Metadata.Name, s.Metadata.Version, s.Metadata.Description})
	}
	return a.headedTable(slices.CompactFunc(rows, slices.Equal))
}

func (a *app) agentText(s agents.Schema) string {
	m := s.Metadata
	credits := slices.DeleteFunc([]string{m.Author, m.License, m.URL}, func(text string) bool { return text == "" })
	var b strings.Builder
	b.WriteString(a.stdout.paint(bold, printable.Line(m.Name+" "+m.Version)) + "\n")
	b.WriteString(indented(printable.Text(m.Description)+"\n"+printable.Line(strings.Join(credits, ", ")), "    "))
	for _, action := range s.Actions {
		var inputs, outputs [][]string
		for _, name := range slices.Sorted(maps.Keys(action.Input)) {
			in := action.Input[name]
			description := in.Description + " (" + inputRules(in) + ")"
			inputs = append(inputs, []string{name, cmp.Or(string(in.Type), "any"), description})
		}
		for _, name := range slices.Sorted(maps.Keys(action.Output)) {
			out := action.Output[name]
			outputs = append(outputs, []string{name, cmp.Or(string(out.Type), "any"), out.Description})
		}
		effect := "may change things"
		if action.ReadOnly {
			effect = "read-only"
		}
		seconds := s.TimeLimit(action, nil).Seconds()
		text := fmt.Sprintf("%s (%s; up to %g s)\n", printable.Text(action.Description), effect, seconds)
		if len(inputs) > 0 {
			text += "Inputs:\n" + indented(table.Format(inputs), "    ")
		}
		if len(outputs) > 0 {
			text += "Outputs:\n" + indented(table.Format(outputs), "    ")
		}
		b.WriteString(a.titled(printable.Line(m.Name+" "+action.Name), text))
	}
	return b.String()
}

func inputRules(in agents.Input) string {
	rules := []string{"required"}
	if !isNull(in.Default) {
		rules[0] = "default " + visibleValue(in.Default)
	} else if in.Optional && in.Alternative != "" {
		rules[0] = "required without " + in.Alternative
	} else if in.Optional {
		rules[0] = "optional"
	}
	if len(in.List) > 0 {
		rules = append(rules, "one of "+strings.Join(in.List, ", "))
	}
	if in.PuppetType != "" {
		rules = append(rules, fmt.Sprintf("%.200s", in.PuppetType))
	}
	if in.Validation != "" {
		rules = append(rules, "must match "+in.Validation)
	}
	if in.MaxLength > 0 {
		rules = append(rules, "at most "+count(in.MaxLength, "character"))
	}
	if in.Sensitive {
		rules = append(rules, "sensitive")
	}
	return strings.Join(rules, "; ")
}

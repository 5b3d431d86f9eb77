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
)

func pluginDocCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "doc [AGENT [ACTION]]", Short: "List the fleet's agents, or describe one", Args: takes(0, 2), Aliases: []string{"info"},
		Example:           "  mco plugin doc\n  mco plugin doc service restart",
		ValidArgsFunction: a.completeCall,
	}
	asJSON := addJSONFlag(cmd)
	flags := addSelectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		sel, err := a.selection(cmd.Context(), flags)
		if err != nil {
			return err
		}
		schemas, err := a.schemas(cmd.Context(), sel, "")
		if err == nil && len(args) > 0 {
			schemas, err = narrow(schemas, strings.TrimPrefix(args[0], "agent/"), strings.Join(args[1:], ""))
		}
		switch {
		case err != nil:
			return err
		case len(schemas) == 0:
			return fmt.Errorf("%w, and agents are described by the nodes that have them", client.ErrNoTargets)
		case *asJSON:
			return a.printJSON(schemas)
		case len(args) == 0:
			return a.paragraph(a.agentList(schemas))
		case len(schemas) > 1:
			a.warn(fmt.Sprintf("the nodes have %d different descriptions of %s; a filter chooses among them", len(schemas), args[0]))
		}
		for _, schema := range schemas {
			err = cmp.Or(err, a.paragraph(a.agentText(schema)))
		}
		return err
	}
	return cmd
}

func (a *app) schemas(ctx context.Context, sel client.Selection, agent string) ([]agents.Schema, error) {
	c, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return c.Schemas(ctx, sel, agent)
}

// narrow keeps the schemas of one agent and, unless action is empty, only that action of each.
func narrow(schemas []agents.Schema, agent, action string) (kept []agents.Schema, err error) {
	var names []string
	for _, s := range schemas {
		if names = append(names, s.Metadata.Name); s.Metadata.Name != agent {
			continue
		}
		if action != "" {
			var one agents.Action
			if one, err = s.Action(action); err != nil {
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
	return a.headedColumns(slices.CompactFunc(rows, slices.Equal))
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
			inputs = append(inputs, []string{name, cmp.Or(string(in.Type), "any"), in.Description + " (" + inputRules(in) + ")"})
		}
		for _, name := range slices.Sorted(maps.Keys(action.Output)) {
			outputs = append(outputs, []string{name, cmp.Or(string(action.Output[name].Type), "any"), action.Output[name].Description})
		}
		nature := "may change things"
		if action.ReadOnly {
			nature = "read-only"
		}
		text := fmt.Sprintf("%s (%s; up to %g s)\n", printable.Text(action.Description), nature, s.TimeLimit(action, nil).Seconds())
		if len(inputs) > 0 {
			text += "Inputs:\n" + indented(columns(inputs), "    ")
		}
		if len(outputs) > 0 {
			text += "Outputs:\n" + indented(columns(outputs), "    ")
		}
		b.WriteString(a.titled(printable.Line(m.Name+" "+action.Name), text))
	}
	return b.String()
}

func inputRules(in agents.Input) string {
	rules := []string{"required"}
	if !isNull(in.Default) {
		rules[0] = "default " + visibleValue(in.Default)
	} else if in.Optional {
		rules[0] = "optional"
	}
	if len(in.List) > 0 {
		rules = append(rules, "one of "+strings.Join(in.List, ", "))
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

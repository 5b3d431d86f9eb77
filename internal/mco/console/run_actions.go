package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
)

// noopInput is the input with which an action reports what it would change, and changes nothing.
const noopInput = "noop"

// An offeredAction is an action as the fleet's nodes describe it.
type offeredAction struct {
	agents.Action
	// ID is AGENT.ACTION.
	ID, Agent, AgentDescription string
	// lacksNoop is set if some node's version has no noop input. One that accepts undeclared inputs
	// would ignore it, and make the change.
	lacksNoop bool
}

// HasNoop reports whether the action can report what it would change, on every node.
func (a offeredAction) HasNoop() bool { return !a.ReadOnly && !a.lacksNoop }

// offeredActions lists the actions of some schemas, sorted. Nodes can differ, so an action has the inputs
// of all of them. It is changing, or an input is sensitive, if any of them says so.
func offeredActions(schemas []agents.Schema) []offeredAction {
	byID := map[string]offeredAction{}
	for _, schema := range schemas {
		for _, action := range schema.Actions {
			id := schema.Metadata.Name + "." + action.Name
			merged, seen := byID[id]
			if !seen {
				merged = offeredAction{action, id, schema.Metadata.Name, schema.Metadata.Description, false}
				merged.Input = map[string]agents.Input{}
			}
			merged.ReadOnly = merged.ReadOnly && action.ReadOnly
			merged.Hidden = merged.Hidden && action.Hidden
			if action.Broken == "" {
				merged.Broken = ""
			}
			merged.OpenInputs = merged.OpenInputs || action.OpenInputs
			takesNoop := strings.EqualFold(string(action.Input[noopInput].Type), string(agents.Boolean))
			merged.lacksNoop = merged.lacksNoop || !takesNoop
			mergeInputs(merged.Input, action.Input, seen)
			byID[id] = merged
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b offeredAction) int {
		return cmp.Or(cmp.Compare(a.Agent, b.Agent), cmp.Compare(a.Name, b.Name))
	})
}

// mergeInputs adds a schema's inputs to those of earlier ones. The result accepts what any of them does,
// because the client checks the call against the schemas of its own targets.
func mergeInputs(merged, added map[string]agents.Input, hasEarlier bool) {
	for name, in := range merged {
		if _, declared := added[name]; !declared {
			in.Optional = true
			merged[name] = in
		}
	}
	for name, in := range added {
		earlier, seen := merged[name]
		if !seen {
			in.Optional = in.Optional || hasEarlier
			merged[name] = in
			continue
		}
		earlier.Sensitive = earlier.Sensitive || in.Sensitive
		earlier.Optional = earlier.Optional || !isRequired(in)
		if !strings.EqualFold(string(earlier.Type), string(in.Type)) {
			earlier.Type = ""
		}
		if earlier.Validation != in.Validation || earlier.MaxLength != in.MaxLength {
			earlier.Validation, earlier.MaxLength = "", 0
		}
		if earlier.PuppetType != in.PuppetType {
			earlier.PuppetType = ""
		}
		for _, choice := range in.List {
			if !slices.Contains(earlier.List, choice) {
				earlier.List = append(slices.Clip(earlier.List), choice)
			}
		}
		merged[name] = earlier
	}
}

// matchesSearch reports whether each word of a search is in one of the texts, in any case.
func matchesSearch(search string, texts ...string) bool {
	all := strings.ToLower(strings.Join(texts, " "))
	return !slices.ContainsFunc(strings.Fields(strings.ToLower(search)), func(word string) bool {
		return !strings.Contains(all, word)
	})
}

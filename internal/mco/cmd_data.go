package mco

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/agent/builtin/dataagent"
	"example.org/muster/internal/data/layers"
)

// dataCommands returns the commands for layered data.
func dataCommands(a *app) []*cobra.Command {
	get := dataCommand(a, "get", "Show a key's value on each node", describeData)
	get.Example = "  mco data get ntp.servers\n  mco data get log:level --default info -F role=web"
	get.Flags().String("default", "", "the `VALUE` for nodes that lack the key")
	explain := dataCommand(a, "explain", "Show which layer set each part of a key's value", describeOrigins)
	explain.Example = "  mco data explain ntp -I web01.example.com"
	return []*cobra.Command{parent("data", "Look at the nodes' layered data", get, explain)}
}

func dataCommand(a *app, action, short string, describe func(client.Result) string) *cobra.Command {
	cmd := &cobra.Command{Use: action + " KEY", Short: short, Args: takes(1, 1)}
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := layers.CheckKey(args[0]); err != nil {
			return usageError(cmd, err)
		}
		inputs := agents.Inputs{"key": agents.Text(args[0])}
		if fallback := cmd.Flag("default"); fallback != nil && fallback.Changed {
			inputs["default"] = agents.Text(fallback.Value.String())
		}
		v := a.grouped(describe)
		v.noAggregates = true // The groups are the summary.
		return a.call(cmd.Context(), flags, client.Request{Agent: dataagent.Name, Action: action, Inputs: inputs}, v)
	}
	return cmd
}

const notSet = "(not set)"

// isNull reports whether a value is JSON's null, or missing.
func isNull(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// visibleValue is valueText, but shows null and empty text.
func visibleValue(value json.RawMessage) string {
	if text := valueText(value); text != "" {
		return text
	}
	if isNull(value) {
		return "null"
	}
	return `""`
}

func describeData(r client.Result) string {
	switch reply := decode[dataagent.Result](r); {
	case r.Outcome != client.OK:
		return ""
	case reply.Exists:
		return visibleValue(reply.Value)
	case isNull(reply.Value):
		return notSet
	default:
		return visibleValue(reply.Value) + "  (the default)"
	}
}

func describeOrigins(r client.Result) string {
	if r.Outcome != client.OK {
		return ""
	}
	reply := decode[dataagent.Explanation](r)
	var origins, steps [][]string
	for _, o := range reply.Origins {
		origins = append(origins, []string{fmt.Sprintf("%s = %s", o.Key, o.Value), o.Source})
	}
	if !reply.Exists {
		origins = [][]string{{reply.Key, notSet}}
	}
	for _, s := range reply.Layers {
		steps = append(steps, []string{s.Layer, string(s.Effect)})
	}
	title := "Layers:"
	if reply.Exists && reply.Store != layers.Layers {
		title = fmt.Sprintf("Layers, hidden by the %s:", reply.Store)
	}
	return columns(origins) + title + "\n" + indented(columns(steps), "  ")
}

package mco

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/agent/builtin/dataagent"
	"example.org/muster/internal/base/table"
	"example.org/muster/internal/data/layers"
)

func newDataCommand(a *app) *cobra.Command {
	return parent("data", "Look at the nodes' layered data", newDataGetCommand(a), newDataExplainCommand(a))
}

func newDataGetCommand(a *app) *cobra.Command {
	var opts actionOptions
	cmd := &cobra.Command{
		Use:     "get KEY",
		Short:   "Show a key's value on each node",
		Example: "  mco data get ntp.servers\n  mco data get log:level --default info -F role=web",
		Args:    takes(1, 1),
		RunE:    runWith(a, &opts, runDataGet),
	}
	opts.addFlags(cmd)
	opts.inputs.addText("default", "", "default", "the `VALUE` for nodes that lack the key")
	return cmd
}

func runDataGet(ctx context.Context, a *app, opts actionOptions, args []string) error {
	return a.lookUpData(ctx, opts, "get", args[0], describeData)
}

func newDataExplainCommand(a *app) *cobra.Command {
	var opts actionOptions
	cmd := &cobra.Command{
		Use:     "explain KEY",
		Short:   "Show which layer set each part of a key's value",
		Example: "  mco data explain ntp -I web01.example.com",
		Args:    takes(1, 1),
		RunE:    runWith(a, &opts, runDataExplain),
	}
	opts.addFlags(cmd)
	return cmd
}

func runDataExplain(ctx context.Context, a *app, opts actionOptions, args []string) error {
	return a.lookUpData(ctx, opts, "explain", args[0], describeOrigins)
}

func (a *app) lookUpData(ctx context.Context, opts actionOptions, action, key string, describe describer) error {
	if err := layers.CheckKey(key); err != nil {
		return usageError(err)
	}
	opts.inputs.set("key", key)
	return a.callAction(ctx, opts, dataagent.Name, action, a.dataView(describe))
}

func (a *app) dataView(describe describer) view {
	v := a.grouped(describe)
	v.noAggregates = true // The grouped replies already summarize the values.
	return v
}

func describeData(r client.Result) string {
	switch reply := decode[dataagent.Lookup](r); {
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
	return table.Format(origins) + title + "\n" + indented(table.Format(steps), "  ")
}

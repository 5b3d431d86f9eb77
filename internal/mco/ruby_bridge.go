package mco

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/filter"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/ruby"
	"example.org/muster/internal/legacy/rubyclient"
	"example.org/muster/internal/wire/protocol"
)

// A bridgeRequest is the first line of the bridge's stdin. Its times are in seconds.
type bridgeRequest struct {
	Collective        string      `json:"collective"`
	Filter            filter.Spec `json:"filter"`
	Nodes             []string    `json:"nodes"`
	NodeList          []byte      `json:"node_list"` // It is the content of a file for --nodes.
	Online            bool        `json:"online"`
	Broadcast         bool        `json:"broadcast"`
	DiscoveryTimeout  float64     `json:"discovery_timeout"`
	ConnectionTimeout float64     `json:"connection_timeout"`

	Agent       string        `json:"agent"`
	Action      string        `json:"action"`
	Inputs      agents.Inputs `json:"inputs"`
	Reason      string        `json:"reason"`
	Timeout     float64       `json:"timeout"`
	TTL         float64       `json:"ttl"`
	Detach      bool          `json:"detach"`
	Batch       string        `json:"batch"`
	BatchSleep  float64       `json:"batch_sleep"`
	MaxFailures string        `json:"max_failures"`
}

// A bridge serves one request of the Ruby client library. It prints a JSON object on each line.
type bridge struct {
	*app
	request bridgeRequest
	input   *bufio.Reader
}

// newRubyBridgeCommand returns the command that the Ruby client library runs. It differs from
// "mco rpc --jsonl" in taking its request on stdin, where other users cannot see the inputs.
func newRubyBridgeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    "ruby-bridge settings|describe|discover|call",
		Short:  "Serve one request of the Ruby client library",
		Hidden: true,
		Args:   takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			b := &bridge{app: a, input: bufio.NewReader(a.stdin)}
			if err := b.serve(cmd.Context(), args[0]); err != nil {
				_, invalid := errors.AsType[*agents.Error](err)
				_ = a.printJSON(struct { // Main reports a failed write.
					Error   string `json:"error"`
					Invalid bool   `json:"invalid"`
				}{err.Error(), invalid})
				return a.exitCodeOf(err)
			}
			return nil
		},
	}
}

func (b *bridge) serve(ctx context.Context, task string) error {
	line, err := readOrCancel(ctx, func() ([]byte, error) { return b.input.ReadBytes('\n') })
	if err == nil {
		err = json.Unmarshal(line, &b.request)
	}
	if err != nil {
		return fmt.Errorf("reading the request: %w", err)
	}
	b.connectionTimeout = fromSeconds(b.request.ConnectionTimeout)
	if task == "settings" {
		return b.settings()
	}
	b.holdWarnings() // The request for the settings has printed those of the configuration.
	_, err = b.config()
	b.dropWarnings()
	b.warnings.hold = false
	if err != nil {
		return err
	}
	switch task {
	case "describe":
		return b.describe(ctx)
	case "discover":
		return b.discover(ctx)
	case "call":
		return b.callAction(ctx)
	}
	return fmt.Errorf("unknown task %q", task)
}

func fromSeconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// settings prints what MCollective::Config holds. Its libdirs are those that are safe to load code
// from, with the one that wins first.
func (b *bridge) settings() error {
	cfg, err := b.config()
	if err != nil {
		return err
	}
	libdirs := []string{}
	for _, dir := range slices.Backward(config.LibDir.Get(cfg)) {
		err := rubyclient.CheckLibdir(dir)
		if err == nil {
			libdirs = append(libdirs, dir)
		} else if !errors.Is(err, rubyclient.ErrNoClientCode) {
			b.warn(fmt.Sprintf("no Ruby code is loaded from %s: %v", dir, err))
		}
	}
	return b.printJSON(map[string]any{
		"configfile": cfg.File(), "libdir": libdirs, "pluginconf": ruby.PluginSettings(cfg),
		"identity": config.Identity.Get(cfg), "color": config.Color.Get(cfg), "loglevel": config.LogLevel.Get(cfg),
		"collectives": config.Collectives.Get(cfg), "main_collective": config.MainCollective.Get(cfg),
		"ttl": config.TTL.Get(cfg).Seconds(), "rpclimitmethod": config.LimitMethod.Get(cfg),
		"discovery_timeout":         config.DiscoveryTimeout.Get(cfg).Seconds(),
		"default_discovery_method":  strings.ToLower(config.DefaultDiscoveryMethod.Get(cfg)),
		"default_discovery_options": config.DefaultDiscoveryOptions.Get(cfg),
		"default_batch_size":        strings.ReplaceAll(config.DefaultBatchSize.Get(cfg), " ", ""),
		"default_batch_sleep_time":  config.DefaultBatchSleepTime.Get(cfg).Seconds(),
	})
}

func (b *bridge) describe(ctx context.Context) error {
	schemas, err := b.schemas(ctx, client.Selection{Collective: b.request.Collective}, b.request.Agent)
	if err != nil {
		return err
	}
	return b.printJSON(schemas[0])
}

// selection prefers Nodes to NodeList, because the library has narrowed the list to them.
func (r bridgeRequest) selection() (client.Selection, error) {
	sel := client.Selection{
		Collective: r.Collective, Filter: r.Filter, Nodes: r.Nodes,
		Broadcast: r.Broadcast, DiscoveryTimeout: fromSeconds(r.DiscoveryTimeout),
	}
	if r.Online {
		sel.Online = new(true)
	}
	if r.Nodes != nil || r.NodeList == nil {
		return sel, nil
	}
	text, err := textfile.ReadFrom(bytes.NewReader(r.NodeList))
	if err == nil {
		sel.Nodes, err = parseNodes("the list of nodes", text)
	}
	return sel, err
}

// discover prints the connected nodes that match, and the others that a call must account for.
func (b *bridge) discover(ctx context.Context) error {
	sel, err := b.request.selection()
	if err != nil {
		return err
	}
	c, err := b.connect(ctx)
	if err != nil {
		return err
	}
	found, err := c.Find(ctx, sel)
	if err != nil && !errors.Is(err, client.ErrNoTargets) {
		return err
	}
	unreachable := append([]string{}, found.Down...)
	for _, r := range found.Unsure {
		unreachable = append(unreachable, r.Sender)
	}
	if len(unreachable) > 0 {
		b.warn(fmt.Sprintf("discovery left out %s: %s", count(len(unreachable), "unreachable node"), someOf(unreachable)))
	}
	if found.Explanation != "" {
		b.warn("no connected node matched: " + found.Explanation)
	}
	// If nothing matches, Find does not list the names that the roster lacks. A call has them as down.
	if len(found.Nodes)+len(unreachable) == 0 && sel.Nodes == nil {
		unreachable = slices.DeleteFunc(append(unreachable, sel.Filter.Identities...), func(name string) bool {
			return !protocol.ValidName(name)
		})
	}
	return b.printJSON(struct {
		Connected   []string `json:"connected"`
		Unreachable []string `json:"unreachable"`
	}{append([]string{}, found.Nodes...), unreachable})
}

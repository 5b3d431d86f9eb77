package mco

import (
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/config"
)

// servicesCommands returns the commands for the nettest, nrpe, puppet and firewall agents.
func servicesCommands(a *app) []*cobra.Command {
	return []*cobra.Command{nettestCommand(a), nrpeCommand(a), puppetCommand(a), firewallCommand(a), iptablesCommand(a)}
}

// An inputFlags collects an action's inputs from arguments and flags. A flag that
// is not given is not sent, so that the node's default applies.
type inputFlags struct {
	flags  *pflag.FlagSet
	inputs agents.Inputs
}

func newInputFlags(cmd *cobra.Command) inputFlags { return inputFlags{cmd.Flags(), agents.Inputs{}} }

func (f inputFlags) set(input, text string) { f.inputs[input] = agents.Text(text) }

// text adds a flag that sets an input. The last value given counts.
func (f inputFlags) text(flag, input, usage string) {
	f.flags.Func(flag, usage, func(text string) error {
		f.set(input, text)
		return nil
	})
}

// list adds a flag whose repeats are joined by commas.
func (f inputFlags) list(flag, input, usage string) {
	var items []string
	f.flags.Func(flag, usage, func(text string) error {
		items = append(items, text)
		f.set(input, strings.Join(items, ","))
		return nil
	})
}

// toggle adds a flag that sets the boolean input of its name.
func (f inputFlags) toggle(name, usage string) {
	f.flags.BoolFunc(name, usage, func(text string) error {
		f.set(name, text)
		return nil
	})
}

func (f inputFlags) request(agent, action string) client.Request {
	return client.Request{Agent: agent, Action: action, Inputs: f.inputs}
}

// noop reports whether the noop input is on.
func (f inputFlags) noop() bool {
	var text string
	_ = json.Unmarshal(f.inputs["noop"], &text) // An absent input is off.
	on, _ := config.ParseBool(text)
	return on
}

// successes is [app.grouped] for an action whose failures have no more to say than
// their messages, which the account lists.
func (a *app) successes(describe func(client.Result) string) view {
	v := a.grouped(describe)
	add := v.result
	v.noAggregates, v.result = true, func(r client.Result) {
		if r.Outcome == client.OK {
			add(r)
		}
	}
	return v
}

// textOutput describes a reply by one of its outputs, which is text.
func textOutput(name string) func(client.Result) string {
	return func(r client.Result) string { return decode[map[string]string](r)[name] }
}

package mco

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/config"
)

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

// A hostCall is the request of a command whose flags are the inputs of an action.
type hostCall struct {
	client.Request
	cmd  *cobra.Command
	noop bool
	err  error
}

func newHostCall(cmd *cobra.Command, agent string) *hostCall {
	return &hostCall{Request: client.Request{Agent: agent, Inputs: agents.Inputs{}}, cmd: cmd}
}

// set gives an input. JSON would silently alter text that is not UTF-8, and with
// it the command or the file that is meant.
func (c *hostCall) set(input, text string) {
	if c.Inputs[input] = agents.Text(text); !utf8.ValidString(text) {
		c.err = fmt.Errorf("the %s is not UTF-8 text", input)
	}
}

// textFlag adds a flag that sets the input of the same name. An empty value, as
// from an unset shell variable, must not mean the default: root, or every version.
func (c *hostCall) textFlag(name, short, usage string) {
	c.cmd.Flags().FuncP(name, short, usage, func(text string) error {
		if c.set(name, text); text == "" {
			return errors.New("it is empty")
		}
		return nil
	})
}

func (c *hostCall) noopFlag() {
	c.cmd.Flags().BoolVar(&c.noop, "noop", false, "have each node say what would change, and change nothing")
}

// request returns the finished request for an action.
func (c *hostCall) request(action string) (client.Request, error) {
	if c.Action = action; c.noop {
		c.set("noop", "true")
	}
	return c.Request, c.err
}

func (c *hostCall) send(a *app, flags *callFlags, action string, v view) error {
	req, err := c.request(action)
	if err != nil {
		return usageError(c.cmd, err)
	}
	return a.call(c.cmd.Context(), flags, req, v)
}

// change says what an ok reply did, given the verb's two forms.
func (c *hostCall) change(r client.Result, did, wouldDo string) string {
	changed := decode[struct{ Changed *bool }](r).Changed
	switch {
	case r.Outcome != client.OK || changed == nil:
		return ""
	case !*changed:
		return "no change"
	case c.noop:
		return "would " + wouldDo
	}
	return did
}

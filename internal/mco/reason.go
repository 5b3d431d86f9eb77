package mco

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/policies"
)

// A reasonFlag is the value of --reason.
type reasonFlag struct{ text string }

func (f *reasonFlag) Type() string { return "TEXT" }

func (f *reasonFlag) String() string { return f.text }

func (f *reasonFlag) Set(text string) error {
	f.text = text
	if policies.IsBlank(text) {
		return errors.New("it has no letter or digit")
	}
	return protocol.CheckReason(text)
}

// addReasonFlag gives --reason to a command that calls nodes. Every call that the command makes
// carries it; see [app.readReason].
func addReasonFlag(cmd *cobra.Command) {
	defer section(cmd.Flags(), "Call")()
	cmd.Flags().Var(new(reasonFlag), "reason", "say why; it is signed, and goes into the job record and the audit logs")
}

// readReason keeps the command's --reason, if it has one, for [app.connect].
func (a *app) readReason(cmd *cobra.Command, _ []string) {
	if flag := cmd.Flags().Lookup("reason"); flag != nil {
		a.reason = flag.Value.String()
	}
}

// explainNeeds follows a summary in which a policy asked for approvals or a reason.
func (a *app) explainNeeds(s client.Summary) {
	anyNeeds := func(test func(client.Needs) bool) bool {
		return slices.ContainsFunc(s.NotOK, func(r client.Result) bool { return r.Needs != nil && test(*r.Needs) })
	}
	switch {
	case a.underProposal != "" && anyNeeds(func(n client.Needs) bool { return n.Approvals > 0 }):
		fmt.Fprintln(a.stderr, "An approver can sign it with: mco approvals approve "+a.underProposal)
	case anyNeeds(func(n client.Needs) bool { return n.Approved > 0 }): // The call has been proposed.
	case anyNeeds(func(n client.Needs) bool { return n.Approvals > 0 }):
		fmt.Fprintln(a.stderr, "To ask for approval, run the command with --propose --reason TEXT.")
	case anyNeeds(func(n client.Needs) bool { return n.Reason }):
		fmt.Fprintln(a.stderr, "To give a reason, add --reason TEXT.")
	}
}

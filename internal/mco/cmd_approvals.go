package mco

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/table"
	"example.org/muster/internal/mco/calltext"
	"example.org/muster/internal/wire/protocol"
)

func newApprovalsCommand(a *app) *cobra.Command {
	cmd := parent("approvals", "Read, decide and run proposals",
		newApprovalsListCommand(a),
		newApprovalsShowCommand(a),
		newDecideCommand(a, protocol.Approve, "Show another's proposal, and sign it",
			`Shows a proposal, asks, and signs exactly what it showed. It takes the whole id.
Without a terminal it needs --yes.`),
		newDecideCommand(a, protocol.Reject, "Stop a proposal that you could approve",
			`Stops a proposal, whatever approvals it has, on the nodes where your approval would count.
An administrator's rejection ends it on all. A rejection cannot be undone.`),
		newDecideCommand(a, protocol.Withdraw, "End your own proposal",
			"Ends your own proposal. An action that has started goes on; mco jobs cancel --kill stops it."),
		newApprovalsRunCommand(a),
	)
	cmd.Example = `  mco service restart nginx -F role=web --propose --reason "CHG-1042"
  mco approvals list --waiting
  mco approvals approve ID
  mco approvals run ID`
	return cmd
}

type approvalsListOptions struct {
	query client.ProposalQuery
	limit uint16
	json  bool
}

func newApprovalsListCommand(a *app) *cobra.Command {
	var opts approvalsListOptions
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the open proposals, newest first",
		Args:  takes(0, 0),
		RunE:  runWith(a, &opts, runApprovalsList),
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.query.Waiting, "waiting", false, "only those of others that you have not decided")
	flags.BoolVar(&opts.query.Mine, "mine", false, "only your own")
	flags.BoolVar(&opts.query.All, "all", false, "also those that were withdrawn or rejected, or have expired")
	flags.Uint16Var(&opts.limit, "limit", 50, "list at most `N` proposals; 0 is all")
	flags.BoolVarP(&opts.json, "json", "j", false, "print a JSON array")
	cmd.MarkFlagsMutuallyExclusive("waiting", "mine")
	cmd.MarkFlagsMutuallyExclusive("waiting", "all")
	return cmd
}

func runApprovalsList(ctx context.Context, a *app, opts approvalsListOptions, _ []string) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	if opts.limit > 0 {
		opts.query.Limit = int(opts.limit) + 1
	}
	proposals, err := c.Proposals(ctx, opts.query)
	if err != nil {
		return err
	}
	if opts.limit > 0 && len(proposals) > int(opts.limit) {
		proposals = proposals[:opts.limit]
		defer a.warn("there are more; --limit 0 lists all")
	}
	switch {
	case opts.json:
		return a.printJSON(proposals)
	case len(proposals) == 0:
		_, err = fmt.Fprintln(a.stderr, "There are no such proposals.")
		return err
	}
	rows := [][]string{{"ID", "PROPOSED", "BY", "ACTION", "NODES", "STATE", "REASON"}}
	for _, p := range proposals {
		rows = append(rows, []string{
			p.ID, toMinute(p.Created), p.Proposer, calltext.ProposedAction(p), fmt.Sprint(len(calltext.ProposedNodes(p))),
			calltext.ProposalState(p), calltext.Short(printable.ASCII(p.Reason), 48),
		})
	}
	_, err = fmt.Fprint(a.stdout, table.Format(rows))
	return err
}

func (a *app) proposal(ctx context.Context, id string) (*client.Proposal, error) {
	c, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return c.Proposal(ctx, id)
}

type approvalsShowOptions struct {
	compare []string
	json    bool
}

func newApprovalsShowCommand(a *app) *cobra.Command {
	var opts approvalsShowOptions
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show exactly what a proposal would run, where, and who has decided",
		Long: `Shows a proposal, decoded from the bytes that its proposer signed. Text with control
or non-ASCII characters is quoted, with those escaped. The first 8 digits of an id are enough.`,
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeProposals(client.ProposalQuery{All: true}),
		RunE:              runWith(a, &opts, runApprovalsShow),
	}
	addCompareFlag(cmd, &opts.compare)
	addJSONFlag(cmd, &opts.json)
	return cmd
}

func runApprovalsShow(ctx context.Context, a *app, opts approvalsShowOptions, args []string) error {
	p, err := a.proposal(ctx, args[0])
	if err != nil {
		return err
	}
	compared, err := compareProposal(ctx, p, opts.compare)
	if err != nil {
		return err
	}
	if opts.json {
		return a.printJSON(p)
	}
	_, err = fmt.Fprint(a.stdout, describeProposal(p, a.stdout.width()), compared)
	return err
}

type decideOptions struct {
	verdict client.Verdict
	comment string
	compare []string
	json    bool
}

// newDecideCommand returns the approve, the reject or the withdraw command.
func newDecideCommand(a *app, verdict client.Verdict, short, long string) *cobra.Command {
	opts := decideOptions{verdict: verdict}
	candidates := client.ProposalQuery{Waiting: verdict == protocol.Approve, Mine: verdict == protocol.Withdraw}
	cmd := &cobra.Command{
		Use: string(verdict) + " ID", Short: short, Long: long, Args: takes(1, 1),
		ValidArgsFunction: a.completeProposals(candidates),
		RunE:              runWith(a, &opts, runDecide),
	}
	cmd.Flags().StringVar(&opts.comment, "comment", "", "sign this `TEXT` with the decision")
	if verdict == protocol.Approve {
		addCompareFlag(cmd, &opts.compare)
	}
	addJSONFlag(cmd, &opts.json)
	return cmd
}

func runDecide(ctx context.Context, a *app, opts decideOptions, args []string) error {
	p, err := a.proposal(ctx, args[0])
	if err == nil {
		err = p.CheckDecision(opts.verdict)
	}
	if err != nil {
		return err
	}
	switch opts.verdict {
	case protocol.Approve:
		if err = a.confirmApproval(ctx, p, args[0], opts.compare); err == nil {
			err = p.Approve(ctx, opts.comment)
		}
	case protocol.Reject:
		err = a.reject(ctx, p, opts.comment)
	default:
		err = p.Withdraw(ctx, opts.comment)
	}
	if err != nil {
		return err
	}
	if !opts.json {
		_, err = fmt.Fprintf(a.stdout, "Proposal %s is %s by %s.\n", p.ID, opts.verdict.Past(), a.client.Caller())
		return err
	}
	return a.printJSON(struct {
		ID      string         `json:"id"`
		Verdict client.Verdict `json:"verdict"`
		By      string         `json:"by"`
	}{p.ID, opts.verdict, a.client.Caller()})
}

// reject rejects a proposal, and warns if that has not ended it.
func (a *app) reject(ctx context.Context, p *client.Proposal, comment string) error {
	if err := p.Reject(ctx, comment); err != nil {
		return err
	}
	latest, err := a.client.Proposal(ctx, p.ID)
	if err != nil || latest.State == client.ProposalOpen {
		a.warn("only the nodes where your approval would count will refuse it; an administrator can end it on all")
	}
	return nil
}

// confirmApproval shows what is about to be signed, and asks. It goes to stderr with the question, so
// that redirecting stdout cannot hide it.
func (a *app) confirmApproval(ctx context.Context, p *client.Proposal, typed string, compare []string) error {
	// A proposer can make two proposals whose ids start alike, and a broker could show one and then
	// hand over the other. The message omits the id, which would be the other one's.
	if !strings.EqualFold(strings.TrimSpace(typed), p.ID) {
		return errors.New("approving takes the whole id, of 32 digits, as mco approvals show printed it")
	}
	compared, err := compareProposal(ctx, p, compare)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprint(a.stderr, describeProposal(p, a.stderr.width()), compared); err != nil {
		return err
	}
	if !a.yes && !a.interactive() {
		return errors.New("there is no terminal on which to confirm; add --yes to approve it")
	}
	return a.confirm(ctx, fmt.Sprintf("Approve %s by %s on %s?",
		calltext.ProposedAction(p), p.Proposer, count(len(calltext.ProposedNodes(p)), "node")))
}

// completeProposals completes the ids of the newest proposals that match a query.
func (a *app) completeProposals(q client.ProposalQuery) cobra.CompletionFunc {
	q.Limit = 50
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		a.holdWarnings()
		words := candidates{}
		if c, err := a.connect(ctx); err == nil && len(args) == 0 {
			proposals, _ := c.Proposals(ctx, q) // Without a broker there are no candidates.
			for _, p := range proposals {
				words.add(p.ID, calltext.ProposedAction(p)+" by "+p.Proposer)
			}
		}
		return words.complete(typed, "", ""), cobra.ShellCompDirectiveNoFileComp
	}
}

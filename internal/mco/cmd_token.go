package mco

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/table"
	"example.org/muster/internal/enrol"
	"example.org/muster/internal/wire/protocol"
)

// A tokenRecord is a join token as --json prints it.
type tokenRecord struct {
	ID protocol.TokenID `json:"id"`
	// Token is the secret text. Only mco token create prints it.
	Token      string    `json:"token,omitempty"`
	Creator    string    `json:"creator"`
	Expires    time.Time `json:"expires"`
	Uses       int       `json:"uses"`
	Used       int       `json:"used"`
	Identities []string  `json:"identities"`
}

func tokenRecordOf(t protocol.JoinToken) tokenRecord {
	return tokenRecord{
		ID:         t.ID,
		Creator:    t.Creator,
		Expires:    inUTC(t.Expires),
		Uses:       t.Uses,
		Used:       t.Used,
		Identities: append([]string{}, t.Identities...),
	}
}

func newTokenCommand(a *app) *cobra.Command {
	return parent("token", "Make and manage the tokens that nodes join with",
		newTokenCreateCommand(a),
		newTokenListCommand(a),
		newTokenDeleteCommand(a),
	)
}

type tokenCreateOptions struct {
	enrol.TokenOptions
	json bool
}

func newTokenCreateCommand(a *app) *cobra.Command {
	opts := tokenCreateOptions{TokenOptions: enrol.TokenOptions{Lifetime: time.Hour}}
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Make a token that lets new nodes join",
		Long: `Prints a token for "mcod join". It pins the CAs and the first policies of the nodes
that use it, and is a secret until it expires or is used up.`,
		Example: "  mco token create\n  mco token create --uses 50 --ttl 1d --identity 'web*.example.com'",
		Args:    takes(0, 0),
		RunE:    runWith(a, &opts, runTokenCreate),
	}
	flags := cmd.Flags()
	flags.Var(durationFlag{&opts.Lifetime}, "ttl", "how long the token lasts")
	flags.IntVar(&opts.Uses, "uses", 1, "let `N` nodes join")
	flags.StringSliceVar(&opts.Identities, "identity", nil,
		"only for identities that match `PATTERN`, with * and ?; repeatable")
	flags.StringSliceVar(&opts.Brokers, "broker", nil,
		"a `HOST[:PORT]` for nodes to connect to, repeatable (default: your own pool)")
	flags.StringSliceVar(&opts.Collectives, "collectives", nil, "the nodes' collectives, as `A,B` (default: your own)")
	flags.StringVar(&opts.PolicyDir, "policies", "", "start nodes with the policies in `DIR` "+
		"(default: policies/ or bundle/policies/ beside your configuration, else one that allows only you)")
	addJSONFlag(cmd, &opts.json)
	return cmd
}

func runTokenCreate(ctx context.Context, a *app, opts tokenCreateOptions, _ []string) error {
	admin, err := a.admin(ctx)
	if err != nil {
		return err
	}
	text, created, err := admin.CreateToken(ctx, opts.TokenOptions)
	if err != nil {
		return err
	}
	record := tokenRecordOf(created)
	record.Token = text
	if opts.json {
		return a.printJSON(record)
	}
	fmt.Fprintln(a.stdout, text)
	if !a.quiet {
		fmt.Fprintf(a.stderr, "Token %s is good for %s until %s. On the new host, run: mcod join TOKEN\n",
			printable.Line(string(created.ID)), count(created.Uses, "node"), toMinute(record.Expires))
	}
	return nil
}

func newTokenListCommand(a *app) *cobra.Command {
	var opts jsonOptions
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the join tokens, without their secrets",
		Args:  takes(0, 0),
		RunE:  runWith(a, &opts, runTokenList),
	}
	addJSONFlag(cmd, &opts.json)
	return cmd
}

func runTokenList(ctx context.Context, a *app, opts jsonOptions, _ []string) error {
	admin, err := a.admin(ctx)
	if err != nil {
		return err
	}
	tokens, err := admin.Tokens(ctx)
	if err != nil {
		return err
	}
	records := make([]tokenRecord, len(tokens))
	for i, t := range tokens {
		records[i] = tokenRecordOf(t)
	}
	if opts.json {
		return a.printJSON(records)
	}
	rows := [][]string{{"ID", "EXPIRES", "USED", "CREATOR", "IDENTITIES"}}
	for _, t := range records {
		expires := toMinute(t.Expires)
		if time.Now().After(t.Expires) {
			expires = "expired"
		}
		identities := cmp.Or(strings.Join(t.Identities, ","), "*")
		rows = append(rows, []string{string(t.ID), expires, fmt.Sprintf("%d/%d", t.Used, t.Uses), t.Creator, identities})
	}
	_, err = fmt.Fprint(a.stdout, table.Format(rows))
	return err
}

func newTokenDeleteCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "delete ID",
		Aliases: []string{"revoke"},
		Short:   "Withdraw a join token; nodes that have joined stay",
		Args:    takes(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runTokenDelete(cmd.Context(), a, args[0]) },
	}
}

func runTokenDelete(ctx context.Context, a *app, idOrToken string) error {
	admin, err := a.admin(ctx)
	if err != nil {
		return err
	}
	id, err := admin.DeleteToken(ctx, idOrToken)
	if err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, "Deleted the token %s.\n", id)
	return nil
}

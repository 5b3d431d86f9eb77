package mco

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/enrol"
	"example.org/muster/internal/wire/protocol"
)

// A tokenRecord is a join token as --json prints it.
type tokenRecord struct {
	ID protocol.TokenID `json:"id"`
	// Token is given only as it is made.
	Token      string    `json:"token,omitempty"`
	Creator    string    `json:"creator"`
	Expires    time.Time `json:"expires"`
	Uses       int       `json:"uses"`
	Used       int       `json:"used"`
	Identities []string  `json:"identities"`
}

func tokenRecordOf(t protocol.JoinToken) tokenRecord {
	return tokenRecord{ID: t.ID, Creator: t.Creator, Expires: inUTC(t.Expires), Uses: t.Uses, Used: t.Used, Identities: append([]string{}, t.Identities...)}
}

func tokenCreateCommand(a *app) *cobra.Command {
	opts, asJSON := enrol.TokenOptions{Lifetime: time.Hour}, false
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Make a token that lets new nodes join",
		Long: `Prints a token for "mcod join". It pins the CAs and the first policies of the nodes
that use it, and is a secret until it expires or is used up.`,
		Example: "  mco token create\n  mco token create --uses 50 --ttl 1d --identity 'web*.example.com'",
		Args:    takes(0, 0),
		RunE: a.asAdmin(func(ctx context.Context, admin *enrol.Admin, _ []string) error {
			text, made, err := admin.CreateToken(ctx, opts)
			if err != nil {
				return err
			}
			record := tokenRecordOf(made)
			if record.Token = text; asJSON {
				return a.printJSON(record)
			}
			fmt.Fprintln(a.stdout, text)
			if !a.quiet {
				fmt.Fprintf(a.stderr, "Token %s is good for %s until %s. On the new host, run: mcod join TOKEN\n",
					printable.Line(string(made.ID)), count(made.Uses, "node"), toMinute(record.Expires))
			}
			return nil
		}),
	}
	flags := cmd.Flags()
	flags.Var(durationFlag{&opts.Lifetime}, "ttl", "how long the token lasts")
	flags.IntVar(&opts.Uses, "uses", 1, "let `N` nodes join")
	flags.StringSliceVar(&opts.Identities, "identity", nil, "only for identities that match `PATTERN`, with * and ?; repeatable")
	flags.StringSliceVar(&opts.Brokers, "broker", nil, "a `HOST[:PORT]` for nodes to connect to, repeatable (default: your own pool)")
	flags.StringSliceVar(&opts.Collectives, "collectives", nil, "the nodes' collectives, as `A,B` (default: your own)")
	flags.StringVar(&opts.PolicyDir, "policies", "", "start nodes with the policies in `DIR` (default: policies/ beside your configuration, else one that allows only you)")
	flags.BoolVarP(&asJSON, "json", "j", false, "print one JSON document")
	return cmd
}

func tokenListCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Short: "List the join tokens, without their secrets", Args: takes(0, 0),
		RunE: a.asAdmin(func(ctx context.Context, admin *enrol.Admin, _ []string) error {
			tokens, err := admin.Tokens(ctx)
			if err != nil {
				return err
			}
			records := make([]tokenRecord, len(tokens))
			for i, t := range tokens {
				records[i] = tokenRecordOf(t)
			}
			return printRecords(a, asJSON, records, "ID\tEXPIRES\tUSED\tCREATOR\tIDENTITIES", func(t tokenRecord) []string {
				expires := toMinute(t.Expires)
				if time.Now().After(t.Expires) {
					expires = "expired"
				}
				return []string{string(t.ID), expires, fmt.Sprintf("%d/%d", t.Used, t.Uses), t.Creator, cmp.Or(strings.Join(t.Identities, ","), "*")}
			})
		}),
	}
	cmd.Flags().BoolVarP(&asJSON, "json", "j", false, "print one JSON document")
	return cmd
}

func tokenDeleteCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "delete ID", Aliases: []string{"revoke"}, Short: "Withdraw a join token; nodes that have joined stay", Args: takes(1, 1),
		RunE: a.asAdmin(func(ctx context.Context, admin *enrol.Admin, args []string) error {
			id, err := admin.DeleteToken(ctx, args[0])
			if err == nil {
				fmt.Fprintf(a.stdout, "Deleted the token %s.\n", id)
			}
			return err
		}),
	}
}

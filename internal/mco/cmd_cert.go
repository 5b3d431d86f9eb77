package mco

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/internal/enrol"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
)

// A certRecord is a holder's latest certificate as --json prints it.
type certRecord struct {
	Kind protocol.Kind `json:"kind"`
	Name string        `json:"name"`
	// State is valid, expiring (a caller's, within 30 days), expired or revoked.
	State   string          `json:"state"`
	Expires time.Time       `json:"expires,omitzero"`
	Revoked time.Time       `json:"revoked,omitzero"`
	Key     protocol.Digest `json:"key_sha256,omitzero"`
}

func certRecordOf(h protocol.Holder) certRecord {
	r := certRecord{Kind: h.Kind, Name: h.Name, State: "valid", Expires: inUTC(h.Expires), Revoked: inUTC(h.Revoked), Key: h.Key}
	switch left := time.Until(r.Expires); {
	case h.Revoked != 0:
		r.State = "revoked"
	case left < 0:
		r.State = "expired"
	case left < trust.ExpiryWarning && h.Kind == protocol.KindCaller:
		r.State = "expiring"
	}
	return r
}

func certListCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the certificates of operators and nodes",
		Long:  "Lists the latest certificate of each name that was enrolled, issued or revoked, or is\nconnected to this broker.",
		Args:  takes(0, 0),
		RunE: a.asAdmin(func(ctx context.Context, admin *enrol.Admin, _ []string) error {
			holders, err := admin.Holders(ctx, "")
			if err != nil {
				return err
			}
			records := make([]certRecord, len(holders))
			for i, h := range holders {
				records[i] = certRecordOf(h)
			}
			return printRecords(a, asJSON, records, "KIND\tNAME\tEXPIRES\tSTATE", func(r certRecord) []string {
				return []string{string(r.Kind), r.Name, toMinute(r.Expires), r.State}
			})
		}),
	}
	cmd.Flags().BoolVarP(&asJSON, "json", "j", false, "print one JSON document")
	return cmd
}

func certRequestCommand(a *app) *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "request NAME",
		Short: "Make your own key, and a request for an administrator",
		Long:  "Writes NAME.key, unless it is there, and NAME.csr. It needs no configuration.",
		Args:  takes(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			request, err := enrol.Request(dir, args[0])
			if err == nil {
				fmt.Fprintf(a.stdout, "Made %s.key and %s.\nKeep the key, and give the request to an administrator, who runs:\n  mco cert issue %s %s\n",
					strings.TrimSuffix(request, ".csr"), request, args[0], filepath.Base(request))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&dir, "dir", ".", "write to `DIR`")
	return cmd
}

func certIssueCommand(a *app) *cobra.Command {
	dir, lifetime := "", enrol.CallerLifetime
	cmd := &cobra.Command{
		Use:   "issue NAME FILE",
		Short: "Add an operator, or renew one",
		Long: `Certifies the key in FILE as the caller cert=NAME, and writes a folder with that
operator's configuration. FILE is a certificate request, a public key in PEM or
OpenSSH form, or an earlier certificate. It needs the caller CA's key.`,
		Example: "  mco cert issue bob bob.csr",
		Args:    takes(2, 2),
		RunE: a.asAdmin(func(ctx context.Context, admin *enrol.Admin, args []string) error {
			name := strings.TrimPrefix(args[0], pki.CallerPrefix)
			key, err := pki.ReadPublicKey(args[1])
			if err != nil {
				return err
			}
			dir = cmp.Or(dir, name)
			cert, err := admin.Issue(ctx, name, key, lifetime, dir)
			if err != nil {
				return err
			}
			fmt.Fprintf(a.stdout, "Issued cert=%[1]s, valid until %[2]s.\n"+
				"Give %[1]s the folder %[3]s, to put the private key in as %[1]s.key and use its client.cfg.\n"+
				"This line in the nodes' policies would allow %[1]s everything:\n%[4]s\n", name, toMinute(cert.NotAfter), dir, enrol.PolicyLine(name))
			return nil
		}),
	}
	cmd.Flags().StringVar(&dir, "out", "", "write to `DIR` (default: NAME)")
	cmd.Flags().Var(durationFlag{&lifetime}, "lifetime", "how long the certificate lasts")
	return cmd
}

func certRenewCommand(a *app) *cobra.Command {
	lifetime := enrol.CallerLifetime
	cmd := &cobra.Command{
		Use:   "renew",
		Short: "Renew your own certificate, as an administrator",
		Long:  "It needs the caller CA's key, and works even once the certificate has expired.",
		Args:  takes(0, 0),
		RunE: a.asAdmin(func(ctx context.Context, admin *enrol.Admin, _ []string) error {
			cert, err := admin.Renew(ctx, lifetime)
			if err == nil {
				fmt.Fprintf(a.stdout, "Renewed cert=%s until %s.\n", cert.Subject.CommonName, toMinute(cert.NotAfter))
			}
			return err
		}),
	}
	cmd.Flags().Var(durationFlag{&lifetime}, "lifetime", "how long the certificate lasts")
	return cmd
}

func certRevokeCommand(a *app) *cobra.Command {
	var isNode bool
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Cut off an operator or a node",
		Long: `Revokes every certificate issued to NAME so far. Write cert=NAME, or add --node,
if a caller and a node share the name or it is not listed. Revoking a caller
needs the caller CA's key.`,
		Example: "  mco cert revoke bob\n  mco cert revoke web01.example.com",
		Args:    takes(1, 1),
		RunE: a.asAdmin(func(ctx context.Context, admin *enrol.Admin, args []string) error {
			if err := a.confirm(ctx, "Revoke "+args[0]+"? Its key can never be used again."); err != nil {
				return err
			}
			var kind protocol.Kind
			if isNode {
				kind = protocol.KindNode
			}
			who, err := admin.Revoke(ctx, kind, args[0])
			if err == nil {
				fmt.Fprintf(a.stdout, "Revoked the %s %s.\n", who.Kind, who.Name)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&isNode, "node", false, "NAME is a node's identity")
	return cmd
}

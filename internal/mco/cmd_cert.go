package mco

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/table"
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
	r := certRecord{
		Kind:    h.Kind,
		Name:    h.Name,
		State:   "valid",
		Expires: inUTC(h.Expires),
		Revoked: inUTC(h.Revoked),
		Key:     h.Key,
	}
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

func newCertCommand(a *app) *cobra.Command {
	return parent("cert", "Add operators, and list and revoke certificates",
		newCertListCommand(a),
		newCertRequestCommand(a),
		newCertIssueCommand(a),
		newCertRenewCommand(a),
		newCertRevokeCommand(a),
	)
}

func newCertListCommand(a *app) *cobra.Command {
	var opts jsonOptions
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the certificates of operators and nodes",
		Long: `Lists the latest certificate of each name that was enrolled, issued or revoked, or is
connected to this broker.`,
		Args: takes(0, 0),
		RunE: runWith(a, &opts, runCertList),
	}
	addJSONFlag(cmd, &opts.json)
	return cmd
}

func runCertList(ctx context.Context, a *app, opts jsonOptions, _ []string) error {
	admin, err := a.admin(ctx)
	if err != nil {
		return err
	}
	holders, err := admin.Holders(ctx, "")
	if err != nil {
		return err
	}
	records := make([]certRecord, len(holders))
	for i, h := range holders {
		records[i] = certRecordOf(h)
	}
	if opts.json {
		return a.printJSON(records)
	}
	rows := [][]string{{"KIND", "NAME", "EXPIRES", "STATE"}}
	for _, r := range records {
		rows = append(rows, []string{string(r.Kind), r.Name, toMinute(r.Expires), r.State})
	}
	_, err = fmt.Fprint(a.stdout, table.Format(rows))
	return err
}

type certRequestOptions struct{ dir string }

func newCertRequestCommand(a *app) *cobra.Command {
	var opts certRequestOptions
	cmd := &cobra.Command{
		Use:   "request NAME",
		Short: "Make your own key, and a request for an administrator",
		Long:  "Writes NAME.key, unless it exists, and NAME.csr. It needs no configuration.",
		Args:  takes(1, 1),
		RunE:  runWith(a, &opts, runCertRequest),
	}
	cmd.Flags().StringVar(&opts.dir, "dir", ".", "write to `DIR`")
	return cmd
}

func runCertRequest(_ context.Context, a *app, opts certRequestOptions, args []string) error {
	name := args[0]
	request, err := enrol.Request(opts.dir, name)
	if err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, `Made %s.key and %s.
Keep the key, and give the request to an administrator, who runs:
  mco cert issue %s %s
`, strings.TrimSuffix(request, ".csr"), request, name, filepath.Base(request))
	return nil
}

type certIssueOptions struct {
	dir      string
	lifetime time.Duration
}

func newCertIssueCommand(a *app) *cobra.Command {
	opts := certIssueOptions{lifetime: enrol.CallerLifetime}
	cmd := &cobra.Command{
		Use:   "issue NAME FILE",
		Short: "Add an operator, or renew one",
		Long: `Certifies the key in FILE as the caller cert=NAME, and writes a folder with that
operator's configuration. FILE is a certificate request, a public key in PEM or
OpenSSH form, or an earlier certificate. It needs the caller CA's key.`,
		Example: "  mco cert issue bob bob.csr",
		Args:    takes(2, 2),
		RunE:    runWith(a, &opts, runCertIssue),
	}
	cmd.Flags().StringVar(&opts.dir, "out", "", "write to `DIR` (default: NAME)")
	cmd.Flags().Var(durationFlag{&opts.lifetime}, "lifetime", "how long the certificate lasts")
	return cmd
}

func runCertIssue(ctx context.Context, a *app, opts certIssueOptions, args []string) error {
	admin, err := a.admin(ctx)
	if err != nil {
		return err
	}
	name := strings.TrimPrefix(args[0], pki.CallerPrefix)
	key, err := pki.ReadPublicKey(args[1])
	if err != nil {
		return err
	}
	dir := cmp.Or(opts.dir, name)
	cert, err := admin.Issue(ctx, name, key, opts.lifetime, dir)
	if err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, `Issued cert=%[1]s, valid until %[2]s.
Give %[1]s the folder %[3]s, to put the private key in as %[1]s.key and use its client.cfg.
%[1]s may only ping until a policy allows more. For example, to allow checking and restarting
nginx, add this line to your bundle's %[4]s and run mco bundle push:
%[5]s
`, name, toMinute(cert.NotAfter), dir, enrol.ServicePolicy, enrol.LimitedRule(name))
	fmt.Fprintf(a.stdout, "A group can name %s by key, as key=%s\n", name, pki.Fingerprint(cert.PublicKey))
	return nil
}

type certRenewOptions struct{ lifetime time.Duration }

func newCertRenewCommand(a *app) *cobra.Command {
	opts := certRenewOptions{lifetime: enrol.CallerLifetime}
	cmd := &cobra.Command{
		Use:   "renew",
		Short: "Renew your own certificate, as an administrator",
		Long:  "It needs the caller CA's key, and works even after the certificate has expired.",
		Args:  takes(0, 0),
		RunE:  runWith(a, &opts, runCertRenew),
	}
	cmd.Flags().Var(durationFlag{&opts.lifetime}, "lifetime", "how long the certificate lasts")
	return cmd
}

func runCertRenew(ctx context.Context, a *app, opts certRenewOptions, _ []string) error {
	admin, err := a.admin(ctx)
	if err != nil {
		return err
	}
	cert, err := admin.Renew(ctx, opts.lifetime)
	if err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, "Renewed cert=%s until %s.\n", cert.Subject.CommonName, toMinute(cert.NotAfter))
	return nil
}

type certRevokeOptions struct{ node bool }

func newCertRevokeCommand(a *app) *cobra.Command {
	var opts certRevokeOptions
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Revoke the certificates of an operator or a node",
		Long: `Revokes every certificate issued to NAME so far. Write cert=NAME, or add --node,
if a caller and a node share the name or it is not listed. Revoking a caller
needs the caller CA's key.`,
		Example: "  mco cert revoke bob\n  mco cert revoke web01.example.com",
		Args:    takes(1, 1),
		RunE:    runWith(a, &opts, runCertRevoke),
	}
	cmd.Flags().BoolVar(&opts.node, "node", false, "NAME is a node's identity")
	return cmd
}

func runCertRevoke(ctx context.Context, a *app, opts certRevokeOptions, args []string) error {
	admin, err := a.admin(ctx)
	if err != nil {
		return err
	}
	if err := a.confirm(ctx, "Revoke "+args[0]+"? Its key can never be used again."); err != nil {
		return err
	}
	var kind protocol.Kind
	if opts.node {
		kind = protocol.KindNode
	}
	holder, err := admin.Revoke(ctx, kind, args[0])
	if err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, "Revoked the %s %s.\n", holder.Kind, holder.Name)
	return nil
}

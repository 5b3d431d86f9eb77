package mco

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

type bundlePushOptions struct {
	call *callFlags
	client.PushOptions
}

func (o *bundlePushOptions) addFlags(cmd *cobra.Command) {
	o.call = addCallFlags(cmd)
	cmd.Flags().BoolVar(&o.Noop, "noop", false, "have each node validate the bundle, and change nothing")
	// A push refuses these with its reason, so its help does not offer them.
	for _, name := range []string{"detach", "queue", "secret"} {
		cmd.Flags().Lookup(name).Hidden = true
	}
}

func newBundlePushCommand(a *app) *cobra.Command {
	var opts bundlePushOptions
	cmd := &cobra.Command{
		Use:   "push DIR",
		Short: "Sign a bundle, and install it on nodes",
		Long: `A node is ok once it has installed the bundle and taken a confirmation under it.
When every connected target is ok, the bundle becomes current for the filter, and
nodes that are down or join later fetch it. Pushing the same content again changes
only the nodes that lack it.`,
		Example: `  mco bundle push bundle/ --all --canary 1 --reason 'Let bob restart nginx'
  mco bundle push bundle/ -F environment=staging --noop`,
		Args:              takes(1, 1),
		ValidArgsFunction: completeFolder,
		RunE:              runWith(a, &opts, runBundlePush),
	}
	opts.addFlags(cmd)
	return cmd
}

func runBundlePush(ctx context.Context, a *app, opts bundlePushOptions, args []string) error {
	b, err := a.readBundle(args[0])
	if err != nil {
		return err
	}
	return a.call(ctx, opts.call, b.Push(opts.PushOptions), a.pushView(opts.Noop))
}

// pushView groups the nodes by what a push did there, and then says whether the bundle is current.
func (a *app) pushView(noop bool) view {
	v := a.successes(func(r client.Result) string { return describeChange(r, noop, "installed", "install") })
	printGroups := v.finish
	v.finish = func(s client.Summary) {
		printGroups(s)
		switch push := s.Push; {
		case push == nil || push.Noop:
		case push.Current:
			a.printBlock(fmt.Sprintf("Current: %s. Matching nodes that are down or join later fetch it.\n",
				bundleName(push.Serial, push.Digest)))
		case s.Counts[client.OK] > 0:
			a.printBlock(fmt.Sprintf("Not current: only some nodes have %s. Push again, or run mco bundle rollback.\n",
				bundleName(push.Serial, push.Digest)))
		}
	}
	return v
}

type bundleRollbackOptions struct {
	bundlePushOptions
	signer string
}

func newBundleRollbackCommand(a *app) *cobra.Command {
	var opts bundleRollbackOptions
	cmd := &cobra.Command{
		Use:   "rollback [SERIAL]",
		Short: "Push an earlier bundle's content under a new serial",
		Long: `Without SERIAL, returns the nodes to the bundle that was current for them before
their latest. mco bundle status --history lists the serials. You sign the content
anew, so one that another caller signed needs --signer, or a yes on a terminal.`,
		Example:           "  mco bundle rollback --all\n  mco bundle rollback 12 -F role=web --signer cert=bob",
		Args:              takes(0, 1),
		ValidArgsFunction: a.completeSerials,
		RunE:              runWith(a, &opts, runBundleRollback),
	}
	opts.addFlags(cmd)
	cmd.Flags().Var(wordFlag{&opts.signer}, "signer", "trust content that this `CALLER` signed, such as cert=bob")
	return cmd
}

func runBundleRollback(ctx context.Context, a *app, opts bundleRollbackOptions, args []string) (err error) {
	var serial uint64
	if len(args) > 0 {
		serial, err = strconv.ParseUint(args[0], 10, 64)
		if err != nil || serial == 0 {
			return usageError(fmt.Errorf("%.80q is not a serial; mco bundle status --history lists them", args[0]))
		}
	}
	sel, err := a.selectionOrPiped(ctx, opts.call.selectFlags)
	if err != nil {
		return err
	}
	opts.call.chosen.Nodes = sel.Nodes // Stdin can be read only once.
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	earlier, err := c.EarlierBundle(ctx, sel, serial)
	if err != nil {
		return err
	}
	pushed := earlier.Pushed
	what := fmt.Sprintf("%s, which %s signed on %s",
		bundleName(pushed.Serial, pushed.Digest), printable.Line(pushed.Signer), toMinute(pushed.Issued))
	switch {
	case pushed.Signer == c.Caller() || pushed.Signer == opts.signer:
		if !a.quiet && !opts.call.onlyErrors {
			fmt.Fprintf(a.stderr, "Rolling back to %s.\n", what)
		}
	case a.interactive() && !a.yes:
		if err := a.confirm(ctx, fmt.Sprintf("Roll back to %s?", what)); err != nil {
			return err
		}
	default:
		return fmt.Errorf("this would push %s; if that caller may push, add --signer %s", what, pushed.Signer)
	}
	return a.call(ctx, opts.call, earlier.Push(opts.PushOptions), a.pushView(opts.Noop))
}

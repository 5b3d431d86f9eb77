package mco

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

var errDeleteNeedsRecursive = errors.New("--delete needs -r")

type filePutOptions struct {
	actionOptions
	parents, recursive, delete, showPrivate bool
}

func newFilePutCommand(a *app) *cobra.Command {
	var opts filePutOptions
	cmd := &cobra.Command{
		Use:   "put LOCAL REMOTE",
		Short: "Write a file or a directory on nodes",
		Example: `  mco file put app.tar /srv/releases/ --mode 0640 --owner app -F role=web
  mco file put -r ./conf.d /etc/nginx/conf.d --delete --noop -F role=web
  mco file put --secret content=sdb://vault/app/key /etc/app/key --owner app -F role=web`,
		Args: takes(1, 2),
		RunE: runWith(a, &opts, runFilePut),
	}
	opts.addFlags(cmd)
	in, flags := opts.inputs, cmd.Flags()
	in.addNonEmpty("mode", "m",
		"each file's permissions, in `OCTAL` (default: as they are, else LOCAL's; for a secret, 0600)")
	in.addNonEmpty("owner", "o", "the owning `USER`")
	in.addNonEmpty("group", "g", "the owning `GROUP`")
	flags.BoolVarP(&opts.parents, "parents", "p", false, "create missing directories")
	flags.BoolVarP(&opts.recursive, "recursive", "r", false, "make REMOTE hold LOCAL's tree, with its modes and links")
	flags.BoolVar(&opts.delete, "delete", false, "with -r, remove what REMOTE has and LOCAL lacks")
	in.addNoop()
	flags.BoolVar(&opts.showPrivate, "show-private", false,
		"with --noop, also show diffs of files that not all users may read")
	return cmd
}

func runFilePut(ctx context.Context, a *app, opts filePutOptions, args []string) error {
	_, fromSecret := opts.call.given.Secrets["content"]
	noop := opts.inputs.noop()
	switch {
	case fromSecret == (len(args) == 2) || fromSecret && opts.recursive:
		return usageError(
			errors.New("give a local file and a remote path, or --secret content=REFERENCE and a remote path"),
		)
	case opts.delete && !opts.recursive:
		return usageError(errDeleteNeedsRecursive)
	case opts.showPrivate && !noop:
		return usageError(errors.New("--show-private needs --noop"))
	}
	if opts.parents {
		opts.inputs.set("parents", "true")
	}
	remote := args[len(args)-1]
	opts.inputs.set("file", remote)
	req, err := opts.inputs.request("filemgr", "put")
	if err != nil {
		return err
	}
	if fromSecret {
		return a.call(ctx, opts.call, req, a.putView(remote, noop))
	}

	var put client.Put
	for name, field := range map[string]*string{"mode": &put.Mode, "owner": &put.Owner, "group": &put.Group} {
		_ = json.Unmarshal(req.Inputs[name], field) // A flag that was not given leaves its field empty.
	}
	put.From, put.To = args[0], remote
	put.Recursive, put.Delete, put.Parents, put.Noop = opts.recursive, opts.delete, opts.parents, noop
	upload, err := put.Open(ctx)
	if err != nil {
		return err
	}
	defer upload.Close()
	return a.upload(ctx, opts, upload)
}

// upload is [app.call] with progress bars for the upload, and with diffs under --noop.
func (a *app) upload(ctx context.Context, opts filePutOptions, upload *client.Upload) error {
	flags, req, noop := opts.call, upload.Request, opts.inputs.noop()
	if a.proposing {
		return a.propose(ctx, flags, req)
	}
	plan, err := a.prepare(ctx, flags, &req)
	if err != nil {
		return err
	}
	v := a.putView(upload.To, noop)
	if noop && !flags.onlyErrors {
		v.complete = func(results []client.Result) {
			diffs := client.DiffOptions{Collective: req.Collective, ShowPrivate: opts.showPrivate}
			upload.AddDiffs(ctx, a.client, results, diffs)
		}
	}
	if !req.DryRun && !flags.noProgress && !flags.onlyErrors {
		endBar := a.showUpload(flags, req, len(plan.Targets), &v)
		defer endBar()
	}
	summary, err := a.run(ctx, flags, &req, plan, v)
	if err != nil {
		return err
	}
	return exit(summary.ExitCode())
}

// showUpload replaces the report's progress bar with two in turn: one for the uploaded bytes, then
// one for the nodes.
func (a *app) showUpload(flags *callFlags, req client.Request, targets int, v *view) (end func()) {
	var bar *progress
	var size, answered int64
	shown := *flags.outputFlags
	flags.noProgress = true
	req.Attachment.Begin = func(total int64) { size, bar = total, a.byteProgress(&shown, total) }
	req.Attachment.Progress = func(uploaded int64) {
		bar.set(uploaded)
		if uploaded < size {
			return
		}
		bar.end()
		bar = nil
		if !flags.machine() && !flags.sort && !req.Detach && v.complete == nil {
			bar = a.progress(int64(targets), nil)
		}
	}
	grouped := *v
	v.result = func(r client.Result) {
		answered++
		bar.set(answered)
		grouped.result(r)
	}
	v.finish = func(s client.Summary) {
		bar.end()
		grouped.finish(s)
	}
	return func() { bar.end() }
}

package mco

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

type filePutOptions struct {
	actionOptions
	parents bool
}

func newFilePutCommand(a *app) *cobra.Command {
	var opts filePutOptions
	cmd := &cobra.Command{
		Use:   "put LOCAL REMOTE",
		Short: "Write a file on nodes, atomically",
		Example: `  mco file put app.tar /srv/releases/ --mode 0640 --owner app -F role=web
  mco file put --secret content=sdb://vault/app/key /etc/app/key --owner app -F role=web`,
		Args: takes(1, 2),
		RunE: runWith(a, &opts, runFilePut),
	}
	opts.addFlags(cmd)
	in := opts.inputs
	in.addNonEmpty("mode", "m", "the permissions, in `OCTAL` (default: as they are, else 0644; for a secret, 0600)")
	in.addNonEmpty("owner", "o", "the owning `USER`")
	in.addNonEmpty("group", "g", "the owning `GROUP`")
	cmd.Flags().BoolVarP(&opts.parents, "parents", "p", false, "create missing directories")
	in.addNoop()
	return cmd
}

func runFilePut(ctx context.Context, a *app, opts filePutOptions, args []string) error {
	_, fromSecret := opts.call.given.Secrets["content"]
	fromFile := len(args) == 2
	if fromSecret == fromFile {
		return usageError(
			errors.New("give a local file and a remote path, or --secret content=REFERENCE and a remote path"),
		)
	}
	if opts.parents {
		opts.inputs.set("parents", "true")
	}
	remote := args[len(args)-1]
	var attachment *client.Attachment
	if fromFile {
		f, size, err := openUpload(args[0])
		if err != nil {
			return err
		}
		defer f.Close()
		attachment = &client.Attachment{Content: f, Size: size}
		if strings.HasSuffix(remote, "/") || strings.HasSuffix(remote, `\`) {
			remote += filepath.Base(args[0])
		}
	}
	opts.inputs.set("file", remote)
	req, err := opts.inputs.request("filemgr", "put")
	if err != nil {
		return err
	}
	req.Attachment = attachment
	v := a.putView(remote, opts.inputs.noop())
	return a.upload(ctx, opts.call, req, v)
}

func (a *app) putView(remote string, noop bool) view {
	return a.grouped(func(r client.Result) string {
		if r.Outcome != client.OK {
			return ""
		}
		mode := decode[struct{ Mode string }](r).Mode
		return noted(remote, "mode "+mode, describeChange(r, noop, "changed", "write"))
	})
}

// openUpload opens a file and returns its size. It refuses pipes and devices, because an attachment
// is read twice.
func openUpload(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a regular file", path)
	}
	f, err := os.Open(path)
	return f, info.Size(), err
}

// upload is [app.call] with two progress bars in turn: one for the uploaded bytes, then one for the
// nodes.
func (a *app) upload(ctx context.Context, flags *callFlags, req client.Request, v view) error {
	plan, err := a.prepare(ctx, flags, &req)
	if err != nil {
		return err
	}
	if file := req.Attachment; file != nil && !req.DryRun {
		if bar := a.byteProgress(flags.outputFlags, file.Size); bar != nil {
			defer func() { bar.end() }()
			flags.noProgress = true // The bars here replace the report's own.
			var answered int64
			file.Progress = func(uploaded int64) {
				bar.set(uploaded)
				if uploaded == file.Size {
					bar.end()
					bar = nil
					if !flags.machine() && !flags.sort && !req.Detach {
						bar = a.progress(int64(len(plan.Targets)), nil)
					}
				}
			}
			grouped := v
			v.result = func(r client.Result) {
				answered++
				bar.set(answered)
				grouped.result(r)
			}
			v.finish = func(s client.Summary) {
				bar.end()
				grouped.finish(s)
			}
		}
	}
	summary, err := a.run(ctx, flags, &req, plan, v)
	if err != nil {
		return err
	}
	return exit(summary.ExitCode())
}

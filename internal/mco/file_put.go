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

func (a *app) byteProgress(f *outputFlags, total int64) *progress {
	if f.noProgress || f.onlyErrors {
		return nil
	}
	return a.progress(total, func(done int64) string { return byteCount(done) + " / " + byteCount(total) })
}

func filePutCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "put LOCAL REMOTE", Short: "Write a file on nodes, atomically", Args: takes(1, 2),
		Example: `  mco file put app.tar /srv/releases/ --mode 0640 --owner app -F role=web
  mco file put --secret content=sdb://vault/app/key /etc/app/key --owner app -F role=web`,
	}
	call := newHostCall(cmd, "filemgr")
	call.textFlag("mode", "m", "the permissions, in `OCTAL` (default: as they are, else 0644; for a secret, 0600)")
	call.textFlag("owner", "o", "the owning `USER`")
	call.textFlag("group", "g", "the owning `GROUP`")
	parents := cmd.Flags().BoolP("parents", "p", false, "create missing directories")
	call.noopFlag()
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, secret := flags.given.Secrets["content"]; secret != (len(args) == 1) {
			return usageError(cmd, errors.New("give a local file and a remote path, or --secret content=REFERENCE and a remote path"))
		}
		if *parents {
			call.set("parents", "true")
		}
		remote := args[len(args)-1]
		if len(args) == 2 {
			f, size, err := openUpload(args[0])
			if err != nil {
				return err
			}
			defer f.Close()
			call.Attachment = &client.Attachment{Content: f, Size: size}
			if strings.HasSuffix(remote, "/") || strings.HasSuffix(remote, `\`) {
				remote += filepath.Base(args[0])
			}
		}
		call.set("file", remote)
		req, err := call.request("put")
		if err != nil {
			return usageError(cmd, err)
		}
		return a.upload(cmd.Context(), flags, req, a.grouped(func(r client.Result) string {
			if r.Outcome != client.OK {
				return ""
			}
			return noted(remote, "mode "+decode[struct{ Mode string }](r).Mode, call.change(r, "changed", "write"))
		}))
	}
	return cmd
}

// openUpload refuses a pipe or a device: an attachment is read twice.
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

// upload is call, with a bar for the bytes before the one for the nodes.
func (a *app) upload(ctx context.Context, flags *callFlags, req client.Request, v view) error {
	plan, err := a.prepare(ctx, flags, &req)
	if err != nil {
		return err
	}
	if file := req.Attachment; file != nil && !req.DryRun {
		if bar := a.byteProgress(flags.outputFlags, file.Size); bar != nil {
			defer func() { bar.end() }()
			flags.noProgress = true // There is one line for both.
			var answered int64
			file.Progress = func(uploaded int64) {
				if bar.set(uploaded); uploaded == file.Size {
					bar.end()
					if bar = nil; !flags.machine() && !flags.sort && !req.Detach {
						bar = a.progress(int64(len(plan.Targets)), nil)
					}
				}
			}
			grouped := v
			v.result = func(r client.Result) { answered++; bar.set(answered); grouped.result(r) }
			v.finish = func(s client.Summary) { bar.end(); grouped.finish(s) }
		}
	}
	summary, err := a.run(ctx, flags, &req, plan, v)
	if err != nil {
		return err
	}
	return exit(summary.ExitCode())
}

package mco

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/download"
)

func filemgrCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "filemgr {status|touch|remove} [FILE]", Short: "Inspect, touch or remove a file", Args: takes(1, 2),
		Example: `  mco filemgr status /etc/hosts --details
  mco filemgr --file /run/maintenance touch -F role=web`,
	}
	call := newHostCall(cmd, "filemgr")
	call.textFlag("file", "f", "the `FILE`, in place of the argument")
	details := cmd.Flags().BoolP("details", "d", false, "with status, show owners, times and a directory's names")
	call.noopFlag()
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		action, file, err := actionAndName(cmd, args, []string{"status", "touch", "remove"})
		switch {
		case err != nil:
			return err
		case len(args) == 2 && call.Inputs["file"] != nil:
			return usageError(cmd, errors.New("the file is given twice"))
		case len(args) == 2:
			call.set("file", file)
		}
		if action == "status" && *details {
			call.set("dirlist", "true")
		}
		return call.send(a, flags, action, a.grouped(func(r client.Result) string {
			if action == "status" && r.Outcome == client.OK {
				return describeFile(r, *details)
			}
			return call.change(r, strings.TrimSuffix(action, "e")+"ed", action)
		}))
	}
	return cmd
}

func describeFile(r client.Result, details bool) string {
	f := decode[struct {
		Name, Output, Type, Mode, MD5, Mtime, Ctime, Atime string
		Present, Size, UID, GID                            int64
		Listing                                            []string `json:"dir_listing"`
	}](r)
	switch {
	case f.Present == 0:
		return f.Output
	case !details && f.MD5 != "":
		return noted(f.Output, f.Type, byteCount(f.Size), "md5 "+f.MD5)
	case !details:
		return noted(f.Output, f.Type)
	}
	rows := [][2]string{
		{"Name", printable.Line(f.Name)}, {"Type", f.Type}, {"Size", strconv.FormatInt(f.Size, 10)}, {"Mode", f.Mode},
		{"Owner", fmt.Sprintf("%d:%d", f.UID, f.GID)}, {"Modified", f.Mtime + " UTC"}, {"Changed", f.Ctime + " UTC"}, {"Accessed", f.Atime + " UTC"},
	}
	if f.MD5 != "" {
		rows = append(rows, [2]string{"MD5", f.MD5})
	}
	for i, name := range f.Listing {
		f.Listing[i] = printable.Line(name)
	}
	if f.Listing != nil {
		rows = append(rows, [2]string{"Holds", strings.Join(f.Listing, "\n")})
	}
	return labelled(rows)
}

func fileCommand(a *app) *cobra.Command {
	return parent("file", "Copy a file to or from nodes", filePutCommand(a), fileGetCommand(a))
}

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

// A savedFile is the data of a result of mco file get.
type savedFile struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

func fileGetCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "get REMOTE [DIRECTORY]", Short: "Copy a file from each node to DIRECTORY/IDENTITY/", Args: takes(1, 2),
		Example: `  mco file get /var/log/app.log ./logs -F role=web`,
	}
	atOnce := 0
	cmd.Flags().Func("concurrency", "copy from `N` nodes at a time (default 4)", setCount(&atOnce))
	call, flags := newHostCall(cmd, "filemgr"), addSeriesFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, remote, dir := cmd.Context(), args[0], append(args, ".")[1]
		call.set("file", remote)
		// The first part comes from all nodes at once, so it is small.
		call.set("length", "16384")
		req, err := call.request("get")
		name, nameErr := download.BaseName(remote)
		if err = errors.Join(err, nameErr); err != nil {
			return usageError(cmd, err)
		}
		s, err := a.newSeries(ctx, flags, req)
		if err == nil {
			err = os.MkdirAll(dir, 0o700)
		}
		if err != nil {
			return err
		}
		firsts, err := s.askAll(ctx, req.Inputs)
		if err != nil {
			return err
		}
		var total int64
		for _, r := range firsts {
			total += decode[struct{ Size int64 }](r).Size
		}
		c := &copier{series: s, remote: remote, dir: dir, name: name, bar: a.byteProgress(flags.outputFlags, total)}
		return s.finish(firsts, cmp.Or(atOnce, 4), view{result: func(r client.Result) {
			if saved := decode[savedFile](r); r.Outcome == client.OK {
				fmt.Fprintln(a.stdout, printable.Line(noted(saved.Path, byteCount(saved.Size))))
			}
		}}, c.bar, func(first client.Result) client.Result { return c.save(ctx, first) })
	}
	return cmd
}

// A copier fetches the rest of one file from each node.
type copier struct {
	*series
	remote, dir, name string
	bar               *progress
	copied            atomic.Int64
}

func (c *copier) save(ctx context.Context, r client.Result) client.Result {
	read := func(r client.Result) (download.Part, error) {
		if r.Outcome != client.OK {
			return download.Part{}, errors.New(r.Message)
		}
		part, err := download.ParsePart(r.Data)
		c.bar.set(c.copied.Add(int64(len(part.Data))))
		return part, err
	}
	first, err := read(r)
	saved := savedFile{Size: first.Size, SHA256: first.SHA256}
	if err == nil {
		saved.Path, err = download.Save(ctx, c.dir, r.Sender, c.name, first, func(ctx context.Context, offset int64) (download.Part, error) {
			r = c.ask(ctx, r.Sender, agents.Inputs{
				"file": agents.Text(c.remote), "offset": strconv.AppendInt(nil, offset, 10), "length": strconv.AppendInt(nil, download.PartSize, 10),
			})
			return read(r)
		})
	}
	if err == nil {
		r.Data, err = json.Marshal(saved)
	}
	if err != nil {
		if r.Data = json.RawMessage("{}"); r.Outcome == client.OK {
			r = failure(r, err)
		}
	}
	return r
}

package mco

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

type filemgrOptions struct {
	actionOptions
	details bool
}

func newFilemgrCommand(a *app) *cobra.Command {
	var opts filemgrOptions
	cmd := &cobra.Command{
		Use:   "filemgr {status|touch|remove} [FILE]",
		Short: "Inspect, touch or remove a file",
		Example: `  mco filemgr status /etc/hosts --details
  mco filemgr --file /run/maintenance touch -F role=web`,
		Args: takes(1, 2),
		RunE: runWith(a, &opts, runFilemgr),
	}
	opts.addFlags(cmd)
	opts.inputs.addNonEmpty("file", "f", "the `FILE`, in place of the argument")
	cmd.Flags().BoolVarP(&opts.details, "details", "d", false,
		"with status, show owners, times and a directory's names")
	opts.inputs.addNoop()
	return cmd
}

func runFilemgr(ctx context.Context, a *app, opts filemgrOptions, args []string) error {
	action, file, err := actionAndName(args, []string{"status", "touch", "remove"})
	switch {
	case err != nil:
		return err
	case len(args) == 2 && opts.inputs.values["file"] != nil:
		return usageError(errors.New("the file is given twice"))
	case len(args) == 2:
		opts.inputs.set("file", file)
	}
	if action == "status" && opts.details {
		opts.inputs.set("dirlist", "true")
	}
	v := a.filemgrView(action, opts.inputs.noop(), opts.details)
	return a.callAction(ctx, opts.actionOptions, "filemgr", action, v)
}

func (a *app) filemgrView(action string, noop, details bool) view {
	v := a.grouped(func(r client.Result) string {
		if action == "status" && r.Outcome == client.OK {
			return describeFile(r, details)
		}
		pastTense := strings.TrimSuffix(action, "e") + "ed"
		return describeChange(r, noop, pastTense, action)
	})
	if action == "status" && !details {
		return a.statusLines(v, nameOnLeft, textOutput("output"))
	}
	return v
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
		{"Name", printable.Line(f.Name)},
		{"Type", f.Type},
		{"Size", strconv.FormatInt(f.Size, 10)},
		{"Mode", f.Mode},
		{
			"Owner",
			fmt.Sprintf("%d:%d", f.UID, f.GID),
		},
		{"Modified", f.Mtime + " UTC"},
		{"Changed", f.Ctime + " UTC"},
		{"Accessed", f.Atime + " UTC"},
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

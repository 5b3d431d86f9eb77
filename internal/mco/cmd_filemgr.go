package mco

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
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

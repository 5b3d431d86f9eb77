package mco

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/download"
)

// A savedFile is the data of a result of mco file get.
type savedFile struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

func newFileGetCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "get REMOTE [DIRECTORY]", Short: "Copy a file from each node to DIRECTORY/IDENTITY/", Args: takes(1, 2),
		Example: `  mco file get /var/log/app.log ./logs -F role=web`,
	}
	atOnce := 0
	cmd.Flags().Func("concurrency", "copy from `N` nodes at a time (default 4)", setCount(&atOnce))
	inputs, flags := newInputFlags(cmd), addSeriesFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, remote, dir := cmd.Context(), args[0], append(args, ".")[1]
		inputs.set("file", remote)
		// The first part comes from all nodes at once, so it is small.
		inputs.set("length", "16384")
		req, err := inputs.request("filemgr", "get")
		name, nameErr := download.BaseName(remote)
		err = errors.Join(err, nameErr)
		if err != nil {
			return usageError(err)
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
		r.Data = json.RawMessage("{}")
		if r.Outcome == client.OK {
			r = failure(r, err)
		}
	}
	return r
}

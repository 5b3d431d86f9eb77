package mco

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"strconv"
	"strings"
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

const (
	defaultCopyConcurrency = 4
	// firstPartSize is small, because all nodes send their first part at once.
	firstPartSize = 16 << 10
)

type fileGetOptions struct {
	actionOptions
	concurrency       int
	recursive, delete bool
}

func newFileGetCommand(a *app) *cobra.Command {
	var opts fileGetOptions
	cmd := &cobra.Command{
		Use:   "get REMOTE [DIRECTORY]",
		Short: "Copy a file or a directory from each node to DIRECTORY/IDENTITY/",
		Example: `  mco file get /var/log/app.log ./logs -F role=web
  mco file get -r /etc/nginx ./conf -F role=web`,
		Args: takes(1, 2),
		RunE: runWith(a, &opts, runFileGet),
	}
	cmd.Flags().Func("concurrency", "copy from `N` nodes at a time (default 4)", setCount(&opts.concurrency))
	cmd.Flags().BoolVarP(&opts.recursive, "recursive", "r", false, "copy a directory, fetching only what differs")
	cmd.Flags().BoolVar(&opts.delete, "delete", false, "with -r, remove what the copy has and the node's directory lacks")
	opts.inputs = newInputFlags(cmd)
	opts.call = addSeriesFlags(cmd)
	opts.call.where.outputs = []string{"path", "sha256", "size"} // Those of a savedFile.
	return cmd
}

func runFileGet(ctx context.Context, a *app, opts fileGetOptions, args []string) error {
	remote, dir := args[0], "."
	if len(args) == 2 {
		dir = args[1]
	}
	opts.inputs.set("file", remote)
	lastName := remote
	switch {
	case opts.recursive:
		// The first call only checks the directory, so that not every node sends its list at once.
		opts.inputs.set("parts", "[]")
		lastName = strings.TrimRight(remote, `/\`)
		// These are the outputs of a client.SavedTree.
		opts.call.where.outputs = []string{"changes", "counts", "fetched", "files", "path", "size", "skipped"}
	case opts.delete:
		return usageError(errDeleteNeedsRecursive)
	default:
		opts.inputs.set("length", strconv.Itoa(firstPartSize))
	}
	req, err := opts.inputs.request("filemgr", "get")
	if err != nil {
		return err
	}
	name, err := download.BaseName(lastName)
	if err != nil {
		return usageError(err)
	}
	s, err := a.newSeries(ctx, opts.call, req)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	firstParts, err := s.askAll(ctx, req.Inputs)
	if err != nil {
		return err
	}
	if opts.recursive {
		return s.getTrees(ctx, firstParts, opts, remote, dir, name)
	}
	var total int64
	for _, r := range firstParts {
		total += decode[struct{ Size int64 }](r).Size
	}
	c := &copier{series: s, remote: remote, dir: dir, name: name, bar: a.byteProgress(opts.call.outputFlags, total)}
	v := view{result: func(r client.Result) {
		if r.Outcome == client.OK {
			saved := decode[savedFile](r)
			fmt.Fprintln(a.stdout, printable.Line(noted(saved.Path, byteCount(saved.Size))))
		}
	}}
	save := func(first client.Result) client.Result { return c.save(ctx, first) }
	return s.finish(firstParts, cmp.Or(opts.concurrency, defaultCopyConcurrency), v, c.bar, save)
}

// A copier fetches the rest of one file from each node.
type copier struct {
	*series
	remote, dir, name string
	bar               *progress
	copied            atomic.Int64
}

// save copies one node's file, given the result that holds its first part. It returns the node's
// final result.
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
	if err == nil && int64(len(first.Data)) < first.Size && first.Size < download.MaxPartSize {
		// One read of the whole file also copies one that differs at each read, as in /proc.
		c.copied.Add(-int64(len(first.Data)))
		r = c.ask(ctx, r.Sender, agents.Inputs{
			"file": agents.Text(c.remote), "length": strconv.AppendInt(nil, download.MaxPartSize, 10),
		})
		first, err = read(r)
	}
	saved := savedFile{Size: first.Size, SHA256: first.SHA256}
	if err == nil {
		saved.Path, err = download.Save(c.dir, r.Sender, c.name, first, c.rest(ctx, r.Sender, first))
	}
	if notOK, ok := errors.AsType[client.NotOKError](err); ok {
		r = notOK.Result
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

// rest yields what follows the first part of a node's file, and moves the progress bar.
func (c *copier) rest(ctx context.Context, node string, first download.Part) iter.Seq2[[]byte, error] {
	parts := c.session.ReadFile(ctx, client.FileRange{
		Collective: c.req.Collective, Node: node, Path: c.remote, Timeout: c.req.Timeout,
		Start: int64(len(first.Data)), End: first.Size,
	})
	return func(yield func([]byte, error) bool) {
		parts(func(data []byte, err error) bool {
			c.bar.set(c.copied.Add(int64(len(data))))
			return yield(data, err)
		})
	}
}

package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"

	"golang.org/x/sync/errgroup"

	"example.org/muster/agents"
	"example.org/muster/internal/base/diff"
	"example.org/muster/internal/filetree"
)

const (
	// maxDiffFile bounds each side of one diff, and maxDiffTotal the text for one node.
	maxDiffFile  = 256 << 10
	maxDiffTotal = 4 << 20
	// diffGrowth is how much longer than the local file a tree's file is first taken to be.
	diffGrowth  = 4 << 10
	diffWorkers = 16
)

// DiffOptions say how [Upload.AddDiffs] reads the nodes' files.
type DiffOptions struct {
	// Collective is that of the call.
	Collective string
	// ShowPrivate includes the files that some users may not read. They may hold secrets.
	ShowPrivate bool
	// Session, if set, makes the reads, and must be open for "filemgr get". The client may then be nil.
	Session *Session
}

// AddDiffs adds a unified diff to each change of a text file, in the results of a call with Noop.
//
// It reads the nodes' files with the action get, so each node's policy and audit log apply as
// they do to any read. Nothing is kept in a job's record, which other callers can see.
func (u *Upload) AddDiffs(ctx context.Context, c *Client, results []Result, opts DiffOptions) {
	d := &differ{Upload: u, DiffOptions: opts, index: map[string]int{}}
	if d.Session == nil {
		d.Session = c.Session(fileAgent + " get")
	}
	for i, e := range u.source.Manifest {
		d.index[e.Path] = i
	}
	var workers errgroup.Group
	workers.SetLimit(diffWorkers)
	for i := range results {
		workers.Go(func() error {
			d.addTo(ctx, &results[i])
			return nil
		})
	}
	_ = workers.Wait() // A failure is noted beside its change.
}

type differ struct {
	*Upload
	DiffOptions
	index map[string]int // The places of the source's entries, by path.
}

// A comparison is a change that gets a diff.
type comparison struct {
	*FileChange
	local []byte
}

func (d *differ) addTo(ctx context.Context, r *Result) {
	var outputs map[string]json.RawMessage
	var changes []FileChange
	if r.Outcome != OK || json.Unmarshal(r.Data, &outputs) != nil || json.Unmarshal(outputs["changes"], &changes) != nil {
		return
	}
	var updates []comparison
	room := int64(maxDiffTotal)
	for i := range changes {
		c := comparison{FileChange: &changes[i]}
		entry, inSource := d.index[c.Path]
		isNew := c.Change == string(filetree.Create)
		isFile := inSource && d.source.Manifest[entry].Kind == filetree.File
		if !isFile || !isNew && c.Change != string(filetree.Update) {
			continue
		}
		var err error
		c.local, err = d.localText(entry, c.Private, &room)
		switch {
		case err != nil:
			c.NoDiff = err.Error()
		case isNew:
			c.Diff = diff.Unified("/dev/null", nil, d.remotePath(c.Path), c.local)
		default:
			updates = append(updates, c)
		}
	}
	from := remoteFiles{session: d.Session, collective: d.Collective, node: r.Sender, path: d.To}
	d.compare(ctx, from, updates)
	outputs["changes"], _ = json.Marshal(changes) // Both were decoded from JSON.
	delete(outputs, "needs")
	r.Data, _ = json.Marshal(outputs)
}

var (
	errDiffSize  = fmt.Errorf("larger than %d KiB", maxDiffFile>>10)
	errDiffTotal = fmt.Errorf("the changed files have more than %d MiB", maxDiffTotal>>20)
	errPrivate   = errors.New("a private file; --show-private shows it")
	errNotText   = errors.New("not text")
)

// localText returns a source file's content if it can be shown, and takes its size from room.
func (d *differ) localText(entry int, private bool, room *int64) ([]byte, error) {
	content := d.source.Content(entry)
	switch {
	case !d.ShowPrivate && (private || d.isPrivate(entry)):
		return nil, errPrivate
	case content.Size() > maxDiffFile:
		return nil, errDiffSize
	case content.Size() > *room:
		return nil, errDiffTotal
	}
	text, err := io.ReadAll(content)
	if err == nil && !diff.IsText(text) {
		return nil, errNotText
	}
	*room -= content.Size()
	return text, err
}

// isPrivate reports whether some users may not read a source file, or its directory in the tree.
func (d *differ) isPrivate(entry int) bool {
	parent := path.Dir(d.source.Manifest[entry].Path)
	return d.sourceMode(entry)&0o004 == 0 || parent != "." && d.isPrivate(d.index[parent])
}

func (d *differ) remotePath(name string) string { return path.Join(d.To, name) }

// compare reads the node's files, and sets each comparison's diff. Many files share a request, so
// each is first asked for at about its local size. Those that are longer are asked for again.
func (d *differ) compare(ctx context.Context, from remoteFiles, all []comparison) {
	var longer []comparison
	d.readOld(ctx, from, all, diffGrowth, func(c comparison) { longer = append(longer, c) })
	const mostLonger = maxDiffTotal / maxDiffFile
	for _, c := range longer[min(mostLonger, len(longer)):] {
		c.NoDiff = errDiffTotal.Error()
	}
	d.readOld(ctx, from, longer[:min(mostLonger, len(longer))], maxDiffFile, nil)
}

// readOld reads up to growth bytes more of each file than the local one has. It calls longer for a
// file that goes on past that, and is within the limit so far.
func (d *differ) readOld(ctx context.Context, from remoteFiles, all []comparison, growth int, longer func(comparison)) {
	parts := make([]filetree.Part, len(all))
	for i, c := range all {
		parts[i] = filetree.Part{Path: c.Path, Length: int64(min(len(c.local)+growth, maxDiffFile) + 1)}
	}
	queue := from.queueParts(ctx, parts)
	defer queue.Close()
	next := queue.nextPart
	if !d.tree {
		next = func(ctx context.Context) (filetree.Part, []byte, error) {
			reply, err := from.get(ctx, agents.Inputs{"length": agents.Text(strconv.Itoa(maxDiffFile + 1))})
			return filetree.Part{Length: maxDiffFile + 1}, reply.Data, err
		}
	}
	for _, c := range all {
		part, old, err := next(ctx)
		switch {
		case err != nil:
			c.NoDiff = "cannot read it: " + err.Error()
		case len(old) > maxDiffFile:
			c.NoDiff = errDiffSize.Error()
		case int64(len(old)) == part.Length:
			longer(c)
		case !diff.IsText(old):
			c.NoDiff = errNotText.Error()
		default:
			c.Diff = diff.Unified(d.remotePath(c.Path), old, d.remotePath(c.Path), c.local)
		}
	}
}

package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/internal/base/diff"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A BundleDiff is what a push would change on the nodes that have one bundle.
type BundleDiff struct {
	// Serial and Digest name that bundle. Serial is 0 for nodes that use their own files, which
	// are not read, so that every file counts as created.
	Serial uint64   `json:"serial"`
	Digest string   `json:"digest,omitempty"`
	Nodes  []string `json:"nodes"`
	// Changes is sorted by path. Each has a Diff, or the reason for its absence.
	Changes []FileChange `json:"changes"`
	// Error says why the nodes' bundle could not be read. Changes is then empty.
	Error string `json:"error,omitempty"`
}

// DiffBundle compares a bundle with those that the selected nodes have, down nodes included, the
// latest first. It reads each of those from the broker if this caller may, and otherwise from a
// node whose policy allows "bundle get".
func (c *Client) DiffBundle(ctx context.Context, b *Bundle, sel Selection) ([]BundleDiff, error) {
	broker, entries, _, err := c.surveyBundles(ctx, sel)
	if err != nil {
		return nil, err
	}
	groups := map[protocol.BundleID][]protocol.Entry{}
	for _, e := range entries {
		id := e.Detail.Bundle.BundleID
		groups[id] = append(groups[id], e)
	}
	latestFirst := func(x, y protocol.BundleID) int {
		return cmp.Or(cmp.Compare(y.Serial, x.Serial), bytes.Compare(x.Digest[:], y.Digest[:]))
	}
	var diffs []BundleDiff
	for _, id := range slices.SortedFunc(maps.Keys(groups), latestFirst) {
		d := BundleDiff{Serial: id.Serial, Changes: []FileChange{}}
		for _, e := range groups[id] {
			d.Nodes = append(d.Nodes, e.Identity)
		}
		old, err := new(Bundle), error(nil)
		if id.Serial > 0 {
			d.Digest, old = id.Digest.String(), b
		}
		if id.Serial > 0 && id.Digest != b.digest {
			old, err = c.fetchBundle(ctx, broker, id, sel.Collective, groups[id])
		}
		if err != nil {
			d.Error = err.Error()
		} else {
			d.Changes = append(d.Changes, bundleChanges(old.content, b.content)...)
		}
		diffs = append(diffs, d)
	}
	return diffs, ctx.Err()
}

// fetchBundle reads a bundle from the broker, or else from one of a few nodes that may have it.
func (c *Client) fetchBundle(
	ctx context.Context, broker transport.Broker, id protocol.BundleID, collective string, holders []protocol.Entry,
) (*Bundle, error) {
	packed, err := broker.ReadBundle(ctx, protocol.BundleReadQuery{BundleID: id}, nil)
	const mostAsked = 3
	holders = slices.DeleteFunc(slices.Clone(holders), func(e protocol.Entry) bool {
		return e.Instance == "" || e.Detail.Bundle.Serial < id.Serial
	})
	fromBroker := err
	for i := 0; err != nil && i < min(len(holders), mostAsked); i++ {
		packed, err = c.bundleOfNode(ctx, id, collective, holders[i].Identity)
		if err != nil {
			err = fmt.Errorf("%w; %s did not give it either: %w", fromBroker, holders[i].Identity, err)
		}
	}
	if err != nil {
		return nil, err
	}
	return unpackBundle(packed)
}

func (c *Client) bundleOfNode(ctx context.Context, id protocol.BundleID, collective, node string) ([]byte, error) {
	req := Request{
		Selection: Selection{Collective: collective, Nodes: []string{node}},
		Agent:     bundle.Agent, Action: bundle.Get, Inputs: agents.Inputs{"digest": agents.Text(id.Digest.String())},
		NoRecord: true, probe: true,
	}
	var result Result
	if _, err := c.Call(ctx, req, Observer{Result: func(r Result) { result = r }}); err != nil {
		return nil, err
	}
	if result.Outcome != OK {
		return nil, errors.New(result.Message)
	}
	var answer bundle.Packed
	if json.Unmarshal(result.Data, &answer) != nil || protocol.Sum(answer.Content) != id.Digest {
		return nil, errors.New("it has other content")
	}
	return answer.Content, nil
}

func bundleChanges(before, after bundle.Content) (changes []FileChange) {
	removed := map[string]bundle.File{}
	for _, f := range before {
		removed[f.Path] = f
	}
	for _, f := range after {
		old, existed := removed[f.Path]
		delete(removed, f.Path)
		change := FileChange{Path: f.Path, Change: "update", Type: "file"}
		if existed && old.Executable != f.Executable {
			change.OldMode, change.Mode = bundleMode(old), bundleMode(f)
		}
		switch {
		case !existed:
			change.Change, change.Mode = "create", bundleMode(f)
			change.setDiff("/dev/null", nil, "b/"+f.Path, f.Data)
		case !bytes.Equal(old.Data, f.Data):
			change.setDiff("a/"+f.Path, old.Data, "b/"+f.Path, f.Data)
		case change.Mode != "":
			change.Change = "attributes"
		default:
			continue
		}
		changes = append(changes, change)
	}
	for path, old := range removed {
		change := FileChange{Path: path, Change: "remove", Type: "file"}
		change.setDiff("a/"+path, old.Data, "/dev/null", nil)
		changes = append(changes, change)
	}
	slices.SortFunc(changes, func(a, b FileChange) int { return cmp.Compare(a.Path, b.Path) })
	return changes
}

// bundleMode returns the mode that a node gives a bundle's file.
func bundleMode(f bundle.File) string {
	if f.Executable {
		return "0700"
	}
	return "0600"
}

func (c *FileChange) setDiff(oldName string, before []byte, newName string, after []byte) {
	if diff.IsText(before) && diff.IsText(after) {
		c.Diff = diff.Unified(oldName, before, newName, after)
	} else {
		c.NoDiff = "it is not text"
	}
}

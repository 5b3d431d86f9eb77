package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/agents"
	"example.org/muster/internal/base/diff"
)

const (
	// maxComparedGroups is the most groups of which a copy is fetched.
	maxComparedGroups = 50
	// maxCopyAttempts is how many of a group's nodes are asked for a copy.
	maxCopyAttempts = 3
)

// A FileQuery names a file to compare across nodes.
type FileQuery struct {
	Selection
	// Path is absolute. A symbolic link is followed.
	Path string
	// ShowPrivate gives diffs of a file that some users may not read. It may hold secrets.
	ShowPrivate bool
	// Timeout limits the wait for each reply.
	Timeout time.Duration
}

// A FileComparison accounts for every target once: in a group, as missing, or as not ok. Its JSON
// is that of mco diff.
type FileComparison struct {
	Path string `json:"path"`
	// Groups holds the nodes that have the file, by content. The largest group is first.
	Groups []FileGroup `json:"groups"`
	// Missing holds the nodes that have no such file.
	Missing []string `json:"missing"`
	// NotOK holds the results of the targets whose file is unknown.
	NotOK []Result `json:"not_ok"`
}

// A FileGroup is the nodes whose file has one content.
type FileGroup struct {
	Nodes  []string `json:"nodes"`
	SHA256 string   `json:"sha256"`
	Size   int64    `json:"size"`
	// Diff is a unified diff from the largest group's content. It is not escaped for display.
	Diff string `json:"diff,omitempty"`
	// NoDiff says why a group other than the largest has no Diff.
	NoDiff string `json:"no_diff,omitempty"`

	private bool // Whether some users may not read the file on one of the nodes.
}

// Differs reports whether two nodes are known to differ, which they do if only one has the file.
func (f *FileComparison) Differs() bool {
	return len(f.Groups) > 1 || len(f.Groups) == 1 && len(f.Missing) > 0
}

// CompareFile groups nodes by the digest of a file. If there are several groups, it fetches one
// copy from each, verifies it against the digest, and compares it with the largest group's.
//
// It reads with filemgr's get, under each node's policy, and asks status of the nodes on which
// that fails. No job's record is kept, because other callers could see the content there.
func (c *Client) CompareFile(ctx context.Context, q FileQuery) (*FileComparison, error) {
	f := &fileComparer{
		FileQuery: q, session: c.Session(fileAgent+" get", fileAgent+" status"),
		found: FileComparison{Path: q.Path, Groups: []FileGroup{}, Missing: []string{}, NotOK: []Result{}},
	}
	if err := f.groupByDigest(ctx); err != nil {
		return nil, err
	}
	f.findMissing(ctx)
	if len(f.found.Groups) > 1 {
		f.addDiffs(ctx)
	}
	return &f.found, nil
}

type fileComparer struct {
	FileQuery
	session *Session
	found   FileComparison
}

func (f *fileComparer) call(ctx context.Context, sel Selection, action string, in agents.Inputs, see func(Result)) error {
	in["file"] = agents.Text(f.Path)
	req := Request{Selection: sel, Agent: fileAgent, Action: action, Inputs: in, Timeout: f.Timeout, NoRecord: true}
	_, err := f.session.Call(ctx, req, Observer{Result: see})
	return err
}

// A fileDigest is what the first part of a file says of the whole.
type fileDigest struct {
	SHA256 string
	Size   int64
}

func readDigest(r Result) (digest fileDigest, private bool, err error) {
	var reply struct {
		fileDigest
		Mode string
	}
	err = json.Unmarshal(r.Data, &reply)
	sum, sumErr := hex.DecodeString(reply.SHA256)
	mode, modeErr := strconv.ParseUint(reply.Mode, 8, 32)
	if cmp.Or(err, sumErr, modeErr) != nil || len(sum) != sha256.Size || reply.Size < 0 {
		return digest, false, errors.New("the node's reply has no valid digest, size and mode")
	}
	return fileDigest{hex.EncodeToString(sum), reply.Size}, mode&0o004 == 0, nil
}

func (f *fileComparer) groupByDigest(ctx context.Context) error {
	groups := map[fileDigest]*FileGroup{}
	err := f.call(ctx, f.Selection, "get", agents.Inputs{"length": agents.Text("1")}, func(r Result) {
		digest, private, err := readDigest(r)
		if r.Outcome == OK && err != nil {
			r.Outcome, r.Status, r.Message = Failed, agents.Failed, err.Error()
		}
		if r.Outcome != OK {
			r.Data = json.RawMessage("{}")
			f.found.NotOK = append(f.found.NotOK, r)
			return
		}
		g := groups[digest]
		if g == nil {
			g = &FileGroup{SHA256: digest.SHA256, Size: digest.Size}
			groups[digest] = g
		}
		g.Nodes = append(g.Nodes, r.Sender)
		g.private = g.private || private
	})
	for _, g := range groups {
		slices.Sort(g.Nodes)
		f.found.Groups = append(f.found.Groups, *g)
	}
	slices.SortFunc(f.found.Groups, func(a, b FileGroup) int {
		return cmp.Or(len(b.Nodes)-len(a.Nodes), strings.Compare(a.Nodes[0], b.Nodes[0]))
	})
	slices.SortFunc(f.found.NotOK, func(a, b Result) int { return strings.Compare(a.Sender, b.Sender) })
	return err
}

// findMissing tells a missing file from other failures, whose messages differ between systems.
func (f *fileComparer) findMissing(ctx context.Context) {
	sel := Selection{Collective: f.Collective, Online: new(false)}
	for _, r := range f.found.NotOK {
		if r.Outcome == Failed {
			sel.Nodes = append(sel.Nodes, r.Sender)
		}
	}
	if len(sel.Nodes) == 0 {
		return
	}
	// If this call fails, the nodes keep their first failure.
	_ = f.call(ctx, sel, "status", agents.Inputs{}, func(r Result) {
		var reply struct{ Present *int }
		if r.Outcome == OK && json.Unmarshal(r.Data, &reply) == nil && reply.Present != nil && *reply.Present == 0 {
			f.found.Missing = append(f.found.Missing, r.Sender)
		}
	})
	slices.Sort(f.found.Missing)
	f.found.NotOK = slices.DeleteFunc(f.found.NotOK, func(r Result) bool {
		_, missing := slices.BinarySearch(f.found.Missing, r.Sender)
		return missing
	})
}

func (f *fileComparer) addDiffs(ctx context.Context) {
	largest := &f.found.Groups[0]
	reference, referenceErr := f.text(ctx, largest)
	var workers errgroup.Group
	workers.SetLimit(diffWorkers)
	for i := 1; i < len(f.found.Groups); i++ {
		g := &f.found.Groups[i]
		switch {
		case referenceErr != nil:
			g.NoDiff = "the largest group's copy: " + referenceErr.Error()
		case i >= maxComparedGroups:
			g.NoDiff = fmt.Sprintf("only the %d largest groups are compared", maxComparedGroups)
		default:
			workers.Go(func() error {
				text, err := f.text(ctx, g)
				if err != nil {
					g.NoDiff = err.Error()
					return nil
				}
				g.Diff = diff.Unified(largest.Nodes[0]+":"+f.Path, reference, g.Nodes[0]+":"+f.Path, text)
				return nil
			})
		}
	}
	_ = workers.Wait() // A failure is noted in its group.
}

// text returns a group's content, if that can be shown.
func (f *fileComparer) text(ctx context.Context, g *FileGroup) (text []byte, err error) {
	switch {
	case g.private && !f.ShowPrivate:
		return nil, errPrivate
	case g.Size > maxDiffFile:
		return nil, errDiffSize
	}
	for _, node := range g.Nodes[:min(len(g.Nodes), maxCopyAttempts)] {
		text, err = f.verifiedCopy(ctx, node, g.SHA256)
		if err == nil {
			break
		}
	}
	if err == nil && !diff.IsText(text) {
		return nil, errNotText
	}
	return text, err
}

func (f *fileComparer) verifiedCopy(ctx context.Context, node, digest string) ([]byte, error) {
	from := remoteFiles{session: f.session, collective: f.Collective, node: node, path: f.Path, timeout: f.Timeout}
	reply, err := from.get(ctx, agents.Inputs{"length": agents.Text(strconv.Itoa(maxDiffFile))})
	if err != nil {
		return nil, fmt.Errorf("cannot read it from %s: %w", node, err)
	}
	want, _ := hex.DecodeString(digest) // readDigest has checked it.
	sum := sha256.Sum256(reply.Data)
	if len(reply.Data) > maxDiffFile || !bytes.Equal(sum[:], want) {
		return nil, fmt.Errorf("what %s sent does not match its digest; the file may have changed", node)
	}
	return reply.Data, nil
}

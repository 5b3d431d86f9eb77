package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/filetree"
)

// A GetTree describes a copy of one node's directory to this host, as mco file get -r makes it.
type GetTree struct {
	Collective, Node string
	// From is the directory on the node. To is the local directory that is to hold its tree.
	// To's parent must exist.
	From, To string
	// Delete removes what To has and the tree lacks.
	Delete bool
	// Timeout limits the wait for each reply.
	Timeout time.Duration
}

// A SavedTree is the data of a result of [Session.GetTree].
type SavedTree struct {
	Path string `json:"path"`
	// Files and Size count the tree's files and their bytes, and Fetched the bytes that came.
	Files   int   `json:"files"`
	Size    int64 `json:"size"`
	Fetched int64 `json:"fetched"`
	// Skipped names the node's sockets, FIFOs and devices, which are not copied.
	Skipped []string `json:"skipped,omitempty"`
	FileChanges
}

// GetTree copies a node's directory, and fetches only the files that differ. Nothing that the node
// sends can lead a write outside g.To. The session must include "filemgr get".
func (s *Session) GetTree(ctx context.Context, g GetTree) Result {
	start := time.Now()
	saved := SavedTree{Path: g.To}
	err := s.getTree(ctx, g, &saved)
	result := Result{Agent: fileAgent, Action: "get", Sender: g.Node, Outcome: OK, Message: "OK"}
	if notOK, ok := errors.AsType[NotOKError](err); ok {
		result = notOK.Result
	} else if err != nil {
		result.Outcome, result.Status, result.Message = Failed, agents.Failed, err.Error()
	}
	result.Data, _ = json.Marshal(saved) // Strings and numbers always encode.
	result.Elapsed = time.Since(start)
	return result
}

func (s *Session) getTree(ctx context.Context, g GetTree, saved *SavedTree) error {
	from := remoteFiles{session: s, collective: g.Collective, node: g.Node, path: g.From, timeout: g.Timeout}
	listing, err := from.get(ctx, agents.Inputs{"recursive": agents.Text("true")})
	if err != nil {
		return err
	}
	plan, err := filetree.PlanTree(ctx, g.To, listing.Entries, filetree.Options{Delete: g.Delete})
	if err != nil {
		return err
	}
	defer plan.Close()
	saved.Skipped = listing.Skipped
	for _, e := range listing.Entries {
		if e.Kind == filetree.File {
			saved.Files++
			saved.Size += e.Size
		}
	}
	var parts []filetree.Part
	for _, i := range plan.Needs() {
		parts = append(parts, partsOf(listing.Entries[i])...)
	}
	fetcher := &treeFetcher{ctx: ctx, manifest: listing.Entries, queue: from.queueParts(ctx, parts)}
	defer fetcher.queue.Close()
	report, err := plan.Apply(ctx, fetcher.open)
	saved.Fetched = fetcher.fetched
	encoded, _ := json.Marshal(report) // It has the same JSON form as FileChanges.
	if errors.Is(err, filetree.ErrDigest) {
		err = fmt.Errorf("a file changed on the node while it was being copied: %w", err)
	}
	return errors.Join(err, json.Unmarshal(encoded, &saved.FileChanges))
}

// smallFileSlack is how much more of a small file is asked for than was listed. A reply that is
// shorter than that is the whole file as one read saw it, even if it has changed since it was
// listed, as files in /proc do.
const smallFileSlack = 2 << 10

func isSmall(e filetree.Entry) bool { return e.Size+smallFileSlack <= maxBatchBytes }

func partsOf(e filetree.Entry) (parts []filetree.Part) {
	if isSmall(e) {
		return []filetree.Part{{Path: e.Path, Length: e.Size + smallFileSlack}}
	}
	for offset := int64(0); offset < e.Size; offset += maxBatchBytes {
		parts = append(parts, filetree.Part{Path: e.Path, Offset: offset, Length: min(maxBatchBytes, e.Size-offset)})
	}
	return parts
}

// A treeFetcher gives a plan the contents of the files that it needs, in order.
type treeFetcher struct {
	ctx      context.Context
	manifest filetree.Manifest
	queue    *partQueue
	fetched  int64
	// data is the unread rest of the last part, and left counts the current file's bytes after it.
	data []byte
	left int64
}

func (f *treeFetcher) open(entry int) (filetree.Content, error) {
	e := f.manifest[entry]
	content := filetree.Content{Reader: f, Size: e.Size, SHA256: e.SHA256}
	if !isSmall(e) {
		f.left = e.Size
		return content, nil
	}
	part, data, err := f.queue.nextPart(f.ctx)
	if err != nil {
		return content, err
	}
	f.fetched += int64(len(data))
	if int64(len(data)) == part.Length { // It is a growing log, and is copied as it was listed.
		data = data[:e.Size]
	} else {
		content.Size, content.SHA256, err = filetree.Digest(io.Discard, bytes.NewReader(data))
	}
	content.Reader = bytes.NewReader(data)
	return content, err
}

// Read reads the current large file. A short part shows as a wrong digest.
func (f *treeFetcher) Read(p []byte) (int, error) {
	for len(f.data) == 0 {
		if f.left == 0 {
			return 0, io.EOF
		}
		part, data, err := f.queue.nextPart(f.ctx)
		if err != nil {
			return 0, err
		}
		f.data = data
		f.left -= part.Length
		f.fetched += int64(len(data))
	}
	n := copy(p, f.data)
	f.data = f.data[n:]
	return n, nil
}

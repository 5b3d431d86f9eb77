package client

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/filetree"
	"example.org/muster/internal/wire/protocol"
)

// surveyTimeout is how long a node may take to compare a tree. After that it counts as
// needing every file.
const surveyTimeout = time.Minute

// treeAttachment returns a tree's attachment. A node compares by the manifest alone, so noop
// needs no content. A tree that fits in one chunk is cheaper to send than to ask about.
func treeAttachment(source *filetree.Source, noop bool) *Attachment {
	if noop {
		return attach(source.Archive(filetree.NewEntrySet(source.Manifest)))
	}
	whole := attach(source.Archive(nil))
	if whole.Size > protocol.ChunkSize {
		whole.tree = source
	}
	return whole
}

// attachment returns what to upload for the plan. For a large tree it first makes the same call
// with noop, and leaves out the files that every target has. If a target does not say what it
// needs, nothing is left out, so that a queued request or a retry has every file. A proposal
// names the digest of the whole tree.
func (p *Plan) attachment(ctx context.Context) *Attachment {
	whole := p.req.Attachment
	connected := slices.Concat(p.Batches...)
	if whole.tree == nil || p.req.approved != nil || len(connected) < len(p.Targets) {
		return whole
	}
	survey := Request{
		Selection: Selection{Collective: p.query.Collective, Nodes: connected, Online: new(false)},
		Agent:     p.req.Agent, Action: p.req.Action, Inputs: maps.Clone(p.req.Inputs), Secrets: p.req.Secrets,
		Attachment: treeAttachment(whole.tree, true), Reason: p.req.Reason,
		Timeout: min(p.Timeout, surveyTimeout), TTL: p.req.TTL, Rollout: Rollout{Batch: Percent(100)},
	}
	survey.Inputs["noop"] = agents.Text("true")
	needed, answers := filetree.NewEntrySet(whole.tree.Manifest), 0
	_, err := p.session.client.Call(ctx, survey, Observer{Result: func(r Result) {
		var reply struct{ Needs filetree.EntrySet }
		if r.Outcome == OK && json.Unmarshal(r.Data, &reply) == nil {
			needed.Add(reply.Needs)
			answers++
		}
	}})
	if err != nil || answers < len(connected) {
		return whole
	}
	narrowed := attach(whole.tree.Archive(needed))
	narrowed.Begin, narrowed.Progress = whole.Begin, whole.Progress
	return narrowed
}

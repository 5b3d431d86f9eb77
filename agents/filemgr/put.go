package filemgr

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"

	"example.org/muster/agents"
	"example.org/muster/internal/filetree"
)

type putInput struct {
	File    string  `json:"file"`
	Content *string `json:"content"`
	Tree    string  `json:"tree"`
	Mode    string  `json:"mode"`
	NewMode string  `json:"new_mode"`
	Owner   string  `json:"owner"`
	Group   string  `json:"group"`
	Parents bool    `json:"parents"`
	Delete  bool    `json:"delete"`
	Noop    bool    `json:"noop"`
}

type putReply struct {
	Size    *int64 `json:"size,omitempty"`
	SHA256  string `json:"sha256,omitempty"`
	Mode    string `json:"mode,omitempty"`
	Changed bool   `json:"changed"`
	filetree.Report
	Needs filetree.EntrySet `json:"needs,omitempty"`
}

func parseMode(input, text string) (fs.FileMode, error) {
	mode, err := filetree.ParseMode(text)
	if err != nil {
		return 0, agents.Errorf(agents.InvalidInput, "input %q must be permissions in octal, such as 0640", input)
	}
	return mode, nil
}

// access returns the mode and owner that one file is to have.
func (in putInput) access(secret bool) (a filetree.Access, err error) {
	switch {
	case in.Mode != "":
		a.Enforced = filetree.AllModeBits
		a.Mode, err = parseMode("mode", in.Mode)
	case secret:
		a.Mode, a.Enforced = 0o600, filetree.AllModeBits
	case in.NewMode != "":
		a.Mode, err = parseMode("new_mode", in.NewMode)
	default:
		a.Mode = 0o644
	}
	if err != nil {
		return a, err
	}
	a.Owner, err = filetree.LookupOwner(in.Owner, in.Group)
	return a, err
}

func (in putInput) content(req *agents.Request) (filetree.Content, error) {
	content, secret := req.Secrets["content"]
	given := secret || in.Content != nil
	switch {
	case given == (req.Attachment != nil):
		return filetree.Content{}, agents.Errorf(agents.InvalidInput,
			`put needs either the input "content" or an attached file, as mco file put sends`)
	case !given:
		a := req.Attachment
		return filetree.Content{Reader: a.Reader, Size: a.Size, SHA256: a.SHA256}, nil
	case !secret:
		content = []byte(*in.Content)
	}
	size, digest, err := filetree.Digest(io.Discard, bytes.NewReader(content))
	return filetree.Content{Reader: bytes.NewReader(content), Size: size, SHA256: digest}, err
}

func put(ctx context.Context, req *agents.Request, in putInput) (*putReply, error) {
	if err := requireAbsolute(in.File); err != nil {
		return nil, err
	}
	switch {
	case in.Tree != "":
		return putTree(ctx, req, in)
	case in.Delete:
		return nil, agents.Errorf(agents.InvalidInput, `the input "delete" is only for a tree`)
	}
	content, err := in.content(req)
	if err != nil {
		return nil, err
	}
	_, secret := req.Secrets["content"]
	access, err := in.access(secret)
	if err != nil {
		return nil, err
	}
	plan, err := filetree.PlanFile(ctx, in.File, content, access, in.Parents)
	if err == nil && !in.Noop {
		err = plan.Apply()
	}
	if err != nil {
		return nil, err
	}
	reply := &putReply{Mode: plan.Mode(), Report: plan.Report()}
	reply.Changed = reply.Report.Changed()
	if req.Attachment != nil { // A digest would let a short secret be guessed.
		reply.Size, reply.SHA256 = &content.Size, content.SHA256
	}
	return reply, nil
}

func (in putInput) treeOptions() (filetree.Options, error) {
	access, err := in.access(false)
	opts := filetree.Options{Owner: access.Owner, Delete: in.Delete, Parents: in.Parents}
	if in.Mode != "" {
		opts.FileMode = &access.Mode
	}
	return opts, err
}

// putTree makes a directory hold the attached tree.
func putTree(ctx context.Context, req *agents.Request, in putInput) (*putReply, error) {
	if req.Attachment == nil || in.Content != nil || in.NewMode != "" {
		return nil, agents.Errorf(agents.InvalidInput,
			`a tree needs an attachment, as mco file put -r sends, and takes no "content" or "new_mode"`)
	}
	opts, err := in.treeOptions()
	if err != nil {
		return nil, err
	}
	archive, err := filetree.ReadArchive(req.Attachment.Unverified, in.Tree)
	if err != nil {
		return nil, err
	}
	plan, err := filetree.PlanTree(ctx, in.File, archive.Manifest, opts)
	if err != nil {
		return nil, err
	}
	defer plan.Close()
	reply := &putReply{SHA256: in.Tree}
	lacking := archive.Lacking(plan.Needs())
	switch {
	case in.Noop:
		reply.Report = plan.Report()
		if len(lacking) > 0 {
			reply.Needs = filetree.NewEntrySet(archive.Manifest, lacking...)
		}
	case len(lacking) > 0:
		return nil, fmt.Errorf("%s is unchanged: it needs %s, which it did not need when the tree was sent; "+
			"put the tree again", in.File, archive.Manifest[lacking[0]].Path)
	default:
		reply.Report, err = plan.Apply(ctx, archive.Open)
	}
	reply.Changed = reply.Report.Changed()
	return reply, err
}

package filemgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/filestat"
)

type statusReply struct {
	filestat.Description
	Listing []string `json:"dir_listing"`
}

func (a agent) status(ctx context.Context, _ *agents.Request, in input) (*statusReply, error) {
	path := cmp.Or(in.File, a.touchFile)
	if err := requireAbsolute(path); err != nil {
		return nil, err
	}
	d, err := filestat.Describe(ctx, path, maxHashedSize)
	reply := &statusReply{Description: d}
	if err == nil && in.DirList && d.Type == "directory" {
		reply.Listing, err = listing(path)
	}
	return reply, err
}

func listing(dir string) ([]string, error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|noBlock, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(maxListing + 1)
	switch {
	case errors.Is(err, io.EOF):
		return []string{}, nil
	case len(names) > maxListing:
		return nil, fmt.Errorf("%s has more than %d entries, which is too many to list", dir, maxListing)
	}
	slices.Sort(names)
	return names, err
}

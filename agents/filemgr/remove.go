package filemgr

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"example.org/muster/agents"
)

func (a agent) remove(_ context.Context, _ *agents.Request, in input) (*changeReply, error) {
	path, existing, err := a.locate(in)
	switch {
	case err != nil || existing == nil:
		return &changeReply{}, err
	case existing.IsDir():
		return nil, fmt.Errorf("%s is a directory, and remove takes only files", path)
	case in.Noop:
		return &changeReply{true}, nil
	}
	err = os.Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &changeReply{}, nil
	}
	return &changeReply{err == nil}, err
}

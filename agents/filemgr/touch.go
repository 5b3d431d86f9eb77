package filemgr

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.org/muster/agents"
)

func (a agent) touch(_ context.Context, _ *agents.Request, in input) (*changeReply, error) {
	path, existing, err := a.locate(in)
	switch {
	case err != nil:
	case in.File == "" && existing == nil:
		if !in.Noop {
			err = os.MkdirAll(filepath.Dir(path), 0o755)
		}
	default:
		err = checkParent(path)
	}
	if err == nil && !in.Noop {
		// O_EXCL keeps the file from being created through a symbolic link.
		var f *os.File
		f, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err == nil {
			err = f.Close()
		} else if errors.Is(err, fs.ErrExist) || existing != nil {
			err = os.Chtimes(path, time.Now(), time.Now())
		}
	}
	return &changeReply{err == nil}, err
}
